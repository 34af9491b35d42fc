-- How a message lies in Redis, in format 1.
-- include: call, each, keys

-- A message is one hash, and up to five keys beside it. The hash has these fields:
--   tip            the counters, which are what each delta changes, as a struct
--   head           the rest of the table that `load` gives, as MessagePack
--   options        members of a JSON object, each after a comma
--   actions        the state of each action, as MessagePack
--   p:PRODUCER     its next index, or -1 once it was taken over
--   s:STEP         status, kind and name
--   latest_step    the latest step that changed, as JSON, for operators
--   z:SUBJECT      the sizes of the fields that later events may replace, as MessagePack
--   i:INPUT        its members, or nothing once it was taken
--   a:ACTION       the members of its events that never change, and then those of its answer
--   checkpoint     a pause's checkpoint, until SQL has it
--
-- The other keys add one of these to its name:
--   :buffer        list: the latest frames, as SSE
--   :text          string: the inside of a JSON string
--   :reasoning     likewise
--   :journal       list: every event but the answer's deltas, for the snapshot
--   :private       list: what only the turn log gets (W7)

-- The last two counters serve delta_rows.lua. `other_bytes` is what the message holds beside its
-- text, and `plain_writer` is who may add to the text without a further check.
local COUNTERS = '<ddddddssds'

local function pack_counters(c)
  return struct.pack(COUNTERS, c.seq, c.buffer_events, c.buffer_bytes, c.text_bytes, c.text_length,
    c.heard_at, c.cursor, c.floor, c.other_bytes, c.plain_writer)
end

-- Sets the counters in the table `c`, and gives it back.
local function unpack_counters(packed, c)
  c.seq, c.buffer_events, c.buffer_bytes, c.text_bytes, c.text_length,
    c.heard_at, c.cursor, c.floor, c.other_bytes, c.plain_writer = struct.unpack(COUNTERS, packed)
  return c
end

local function remove_counters(c)
  c.seq, c.buffer_events, c.buffer_bytes, c.text_bytes, c.text_length = nil, nil, nil, nil, nil
  c.heard_at, c.cursor, c.floor, c.other_bytes, c.plain_writer = nil, nil, nil, nil, nil
end

-- Gives `m`: a message's place in Redis, with room for what this call does to it.
local function address(id)
  local scope = scope_of(id)
  local prefix = prefix_of_scope(scope)
  -- Naming the usual fields makes room for them at once. Each growth of a table copies it.
  return {
    id = id, scope = scope, prefix = prefix, key = prefix .. id,
    head = nil, next_index = nil, previous = nil, frames = nil, journal = nil, unsaved = nil,
  }
end

-- `m.head` is nil if Redis does not have the message.
local function load(id, producer)
  local m = address(id)
  local found = redis.call('HMGET', m.key, 'head', 'tip', 'p:' .. (producer or ''))
  if found[1] then
    m.head = unpack_counters(found[2], cmsgpack.unpack(found[1]))
    m.next_index = producer and tonumber(found[3])
  end
  return m
end

-- Has `save_head` store a field of the hash too, since each command has a cost of its own.
local function save_later(m, field, value)
  local fields = m.unsaved or {}
  if #fields >= 1000 then -- Lua's stack takes only so many arguments.
    redis.call('HSET', m.key, unpack(fields))
    fields = {}
  end
  m.unsaved, fields[#fields + 1], fields[#fields + 2] = fields, field, value
end

-- Gives who may add to the `text` or the `reasoning` without a further check, or else ''.
local function plain_writer_of(head, bytes, held_half)
  -- These are all the cases in which a delta is more than an append: see APPLY.text and add_delta.
  -- While inputs wait, its receipt must carry them too (I3).
  local is_plain = head.state == 'running' and bytes > 0 and not held_half
    and not head.waiting_inputs
  return is_plain and head.author and head.org .. '\n' .. head.author or ''
end

local function save_head(m)
  local head = m.head
  head.plain_writer = plain_writer_of(head, head.text_bytes, head.text_half)
  head.other_bytes = head.bytes + (head.reasoning_bytes or 0)
  local packed = pack_counters(head)
  remove_counters(head)
  redis.call('HSET', m.key, 'head', cmsgpack.pack(head), 'tip', packed, unpack(m.unsaved or {}))
  unpack_counters(packed, head)
  m.unsaved = nil
end

local function options_of(m)
  local options = redis.call('HGET', m.key, 'options') or ''
  spend(#options)
  return options
end

-- Gives a text option as it is stored, with its comma and name, or else ''.
local function option(options, name)
  -- A quote inside a JSON string is escaped, so this finds keys only.
  local first, at = string.find(options, ',"' .. name .. '":"', 1, true)
  while at do
    at = string.find(options, '["\\]', at + 1)
    if string.sub(options, at, at) == '"' then
      return string.sub(options, first, at)
    end
    at = at + 1
  end
  return ''
end

-- W10: a viewer stopped this request, and no producer has started it. It is not a turn yet.
-- A node of an earlier release starts one by giving it a version, and leaves the mark in place.
local function is_early_stop(head)
  return head.early_stop and head.version == 0
end
