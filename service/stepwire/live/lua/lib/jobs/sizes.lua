-- K3: what has been replaced stops counting.
-- include: call, each, store, message
--
-- A subject is what events update: a step, a named value, or the log's fields. The hash keeps the
-- size of each of its fields, so an update adds only the difference to `head.bytes`. The replaced
-- entries stay in the lists for a while. `head.stale_bytes` estimates them, and says when Python
-- is to compact the lists. That also measures the message anew, which corrects the estimates here.

-- A subject's further fields count in full until the next compaction.
local MOST_SIZES = 100
local LEAST_STALE_BYTES = 32 * 1024
-- If compaction keeps failing, the message is full with this much, so that Redis does not fill up.
local MOST_STALE_BYTES = settings.max_message_bytes + 32 * 1024 * 1024
-- This is about what the journal's entry for a delta has beside the delta.
local ENTRY_BYTES = 200

-- Gives the sizes of a subject's fields, and whether an earlier event was about that subject.
local function sizes_of(m, subject)
  m.sizes = m.sizes or {}
  if m.sizes[subject] then
    return m.sizes[subject], true
  end
  local packed = redis.call('HGET', m.key, 'z:' .. subject)
  m.sizes[subject] = packed and cmsgpack.unpack(packed) or { count = 0, of = {} }
  spend(EVENT_WORK / 4 + 10 * #(packed or ''))
  return m.sizes[subject], packed ~= false
end

-- The two functions that weigh an event give what it adds to the message. They change only `m` and
-- the event, since the envelope may still be refused. `whole` is the event's own size.
local function weigh(m, event, whole)
  local growth, is_update = 0, event.type == 'text_reset'
  if event.sizes then
    local known
    known, is_update = sizes_of(m, event.subject)
    for field, size in pairs(event.sizes) do
      local before = known.of[field]
      growth = growth + size - (before or 0)
      if before or known.count < MOST_SIZES then
        known.of[field], known.count = size, known.count + (before and 0 or 1)
      end
    end
  end
  if not is_update then
    return whole
  end
  event.uncounted, event.stale = whole - growth, math.max(whole, whole - growth)
  return growth
end

-- It also gives the size that the step's field then has.
local function weigh_step_delta(m, event)
  local size_of = sizes_of(m, 's:' .. event.id).of
  local growth = event.bytes + (event.low and 4 or 0)
  size_of[event.field] = (size_of[event.field] or 0) + growth
  event.uncounted, event.stale = 0, ENTRY_BYTES + #event.json
  return growth, size_of[event.field]
end

-- Takes back what an event that was weighed as an update adds to `head.bytes` when it is applied.
local function discount(m, event)
  local head = m.head
  head.bytes = head.bytes - event.uncounted
  head.stale_bytes = (head.stale_bytes or 0) + event.stale
end

local function store(m)
  for subject, known in pairs(m.sizes) do
    save_later(m, 'z:' .. subject, cmsgpack.pack(known))
  end
end

local function is_too_stale(head)
  return (head.stale_bytes or 0) > MOST_STALE_BYTES
end

-- Gives the message's id if it is time to compact it. Compacting copies the whole message, so the
-- stale part must be a share of that: the work for each update then stays the same.
local function due_for_compaction(m)
  local head = m.head
  if not head.stale_bytes then
    return nil
  end
  local whole = head.bytes + head.text_bytes + (head.reasoning_bytes or 0)
  local least = math.min(LEAST_STALE_BYTES, settings.max_message_bytes / 4)
  return head.stale_bytes > math.max(least, whole / 4) and m.id or nil
end

return {
  weigh = weigh,
  weigh_step_delta = weigh_step_delta,
  discount = discount,
  is_too_stale = is_too_stale,
  due_for_compaction = due_for_compaction,
  store = store,
}
