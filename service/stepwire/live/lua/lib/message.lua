-- Changing a message. The changes gather in `m`, and `commit` stores and broadcasts them (W2).
-- include: call, each, keys, store, lifetime, buffer, deadlines
--
-- Beside its address and `head`, `m` may hold:
--   frames, previous     the new frames, and the cursor before them
--   is_bulky             the events are too large for frames, so `frames` has only their stamps
--   journal, private     the new entries of those lists
--   text, reasoning      the new pieces of those strings; with `replaces`, the old string goes
--   actions              the state of every action; `actions_changed` says that it must be stored
--   steps                what the hash has, or will have, for each step that the job is about
--   latest_step          the name, kind and status of the step `latest_step_id`, as members
--   sizes                the sizes of the subjects that the job's events are about (K3)
--   changed              the turn log needs a new version
--   refresh              the snapshot changed without an event
--   reschedule           the deadline may be earlier than it was
--   has_cancels_for_sql  actions were cancelled, and Python must store that in SQL (A2)
--   replaces             the message that this one regenerates, and this one's user (A7)
--   newest_before        the `created_at` of the conversation's newest message before this one
--   linger_for           the turn log needs nothing, and the message leaves after so many ms

local TERMINAL = { completed = true, cancelled = true, failed = true }
local BROADCAST_BYTES = 48 * 1024

-- These are the options that a snapshot shows, of those that a later call may bring.
local SHOWN_OPTIONS = {
  input = true, attachments = true, regenerates = true, parent = true, steerable = true,
}

local function time_since_creation(m, name)
  timings[#timings + 1] = { name, math.max(now - m.head.created_at, 0) }
end

local function broadcast(m, kind, previous, body)
  if not m.head.unlisted then
    publish(channel_of(m.scope), kind, m.id, previous, m.head.cursor, body)
  end
end

-- Adds an entry to one of the lists in `m`.
local function gather(m, part, entry)
  local entries = m[part] or {}
  m[part], entries[#entries + 1] = entries, entry
end

-- `added` holds members that follow `members`. Joining them before would copy a long string again.
local function emit(m, members, at, is_delta, added)
  local head, bulk = m.head, m.is_bulky and members
  if bulk then
    members = added or ''
  elseif added then
    members = members .. added
  end
  m.previous = m.previous or head.cursor
  head.seq = head.seq + 1
  local frame, cursor = stamp(members, m.id, head.seq, at)
  head.cursor = cursor
  gather(m, 'frames', frame)
  if not is_delta then
    local before_json = #'id: ' + #cursor + #'\ndata: '
    local json = string.sub(frame, before_json + 1, -3)
    gather(m, 'journal', bulk and bulk .. json or json)
  end
  if head.state == 'accepted' then
    head.state = 'running'
  end
  spend(#frame)
end

local function add_delta(m, event, json, bytes, length)
  local head, kind, at = m.head, event.type, event.at
  local members = event.members or '{"type":"' .. kind .. '"'
  emit(m, members .. ',"delta":"' .. json .. '"', at, true)
  if bytes == 0 then
    return
  end
  gather(m, kind, json)
  if kind == 'reasoning' then
    head.reasoning_bytes = (head.reasoning_bytes or 0) + bytes
    return
  end
  head.text_bytes, head.text_length = head.text_bytes + bytes, head.text_length + length
  if not head.first_text_at then
    head.first_text_at = tonumber(at) or now
    time_since_creation(m, 'first_text')
  end
end

local function keep_private(m, entry)
  m.head.bytes = m.head.bytes + #entry
  gather(m, 'private', entry)
  spend(#entry)
end

-- Stores the options that are not set yet, and gives all that the message then has.
local function set_options(m, options)
  local head, stored, added = m.head, options_of(m), ''
  for name, json in pairs(options.json) do
    -- A quote inside a JSON string is escaped, and no key of an attachment is an option's name.
    -- So this finds options only.
    local member = ',"' .. name .. '":'
    if not string.find(stored, member, 1, true) then
      added = added .. member .. json
      head[name] = options.held[name]
      m.refresh = m.refresh or SHOWN_OPTIONS[name]
    end
  end
  if added ~= '' then
    stored, head.bytes = stored .. added, head.bytes + #added
    redis.call('HSET', m.key, 'options', stored)
    m.reschedule, m.changed = true, true
  end
  return stored
end

-- Gives the head of a message that has no events. `fields` go over the defaults.
local function new_head(org, fields)
  local head = {
    org = org,
    state = 'accepted',
    seq = 0,
    cursor = '0-' .. TAG,
    floor = '0-' .. TAG, -- This is the cursor that the buffer follows.
    buffer_events = 0,
    buffer_bytes = 0,
    text_bytes = 0,
    text_length = 0, -- It is counted in code points.
    bytes = 0, -- It counts all that is kept, but for the text and the reasoning.
    heard_at = now,
    history = TAG,
    version = 0,
  }
  for name, value in pairs(fields) do
    head[name] = value
  end
  return head
end

-- A conversation's stream opens with all of its set of unsettled messages (R4).
local MOST_LISTED_PAUSES = 50

-- A paused message may wait for days, so it takes none of its organisation's room (C2).
local function count_unsettled(m, change)
  local key, listed = m.prefix .. 'unsettled', conversation_key(m.scope) .. ':unsettled'
  local is_paused = m.head.paused_by
  if change < 0 then
    redis.call('SREM', listed, m.id)
  elseif not is_paused or #redis.call('SMEMBERS', listed) < MOST_LISTED_PAUSES then
    redis.call('SADD', listed, m.id)
  end
  if not is_paused and redis.call('HINCRBY', key, m.head.org, change) <= 0 then
    redis.call('HDEL', key, m.head.org)
  end
end

-- No two messages of a conversation have the same `created_at`, so that one number tells a
-- follower what it has missed.
local function next_created_at(m)
  local newest = redis.call('ZRANGE', conversation_key(m.scope), -1, -1, 'WITHSCORES')[2]
  m.newest_before = newest or '0'
  return math.max(now, (newest or 0) + 1)
end

-- Stores a message whose head is so far only in `m`, and gives its options.
local function insert(m, options)
  local head = m.head
  head.created_at = head.created_at or next_created_at(m)
  if not head.unlisted then
    redis.call('ZADD', conversation_key(m.scope), digits(head.created_at), m.id)
  end
  local stored = set_options(m, options)
  redis.call('PEXPIRE', m.key, PINNED)
  if not head.settled then
    count_unsettled(m, 1)
  end
  m.refresh = nil
  return stored
end

local function count_as_settled(m)
  count_unsettled(m, -1)
  count_buffered(-m.head.buffer_events, -m.head.buffer_bytes)
  redis.call('ZREM', m.prefix .. 'deadlines', m.id)
end

-- L1: the message stays whole in Redis until the turn log has acknowledged this version.
local function add_to_outbox(m)
  local head = m.head
  head.version = head.version + 1
  redis.call('ZADD', m.prefix .. 'outbox', 'NX', NOW, m.id)
  redis.call('ZADD', m.prefix .. 'outbox:due', 'NX', NOW, m.id)
  if head.leaves_at then
    head.leaves_at = nil
    redis.call('ZREM', m.prefix .. 'deadlines', m.id)
    lifetime.expire_in(m, PINNED)
  end
end

local function store_frames(m)
  local head, frames, size = m.head, m.frames, 0
  local settles = TERMINAL[head.state] and not head.action_expires_at
  if settles then
    frames[#frames] = string.sub(frames[#frames], 1, -4) .. ',"settled":true}\n\n'
  end
  for _, frame in ipairs(frames) do
    size = size + #frame
  end
  if m.is_bulky then
    overrun_buffer(m.key .. ':buffer', head, frames)
  else
    buffer(m.key .. ':buffer', head, frames, size)
  end
  if settles then
    head.settled, m.changed = true, true
    count_as_settled(m)
  end
end

-- Lua copies a long string many times while it joins it, so large envelopes go out in parts.
local function broadcast_frames(m)
  local frames, previous, first, size = m.frames, m.previous, 1, 0
  for last, frame in ipairs(frames) do
    size = size + #frame
    if last == #frames or size >= BROADCAST_BYTES then
      local kind = last == #frames and m.head.settled and 'last' or 'events'
      local body = first == last and frame or table.concat(frames, '', first, last)
      local cursor = cursor_of(frame)
      publish(channel_of(m.scope), kind, m.id, previous, cursor, body)
      previous, first, size = cursor, last + 1, 0
    end
  end
end

local function store_list(m, part)
  if m[part] then
    push(m.key .. ':' .. part, m[part])
  end
end

local function store_string(m, part)
  local pieces = m[part]
  if not pieces then
    return
  end
  local key, added = m.key .. ':' .. part, pieces[2] and table.concat(pieces) or pieces[1]
  if pieces.replaces then
    redis.call('DEL', key)
  end
  if added and redis.call('APPEND', key, added) == #added then
    redis.call('PEXPIRE', key, PINNED)
  end
end

-- The text and the head are written last. So if a damaged key stops the job halfway, no viewer has
-- heard of it, and sending the envelope again doubles no text.
local function commit(m)
  local head = m.head
  if m.frames then
    store_frames(m)
  end
  store_list(m, 'private')
  if m.reschedule and not head.settled then
    redis.call('ZADD', m.prefix .. 'deadlines', deadline(head), m.id)
  end
  if m.changed and not is_early_stop(head) then
    add_to_outbox(m)
  end
  store_list(m, 'journal')
  store_string(m, 'reasoning')
  store_string(m, 'text')
  if m.linger_for then
    lifetime.linger(m, m.linger_for)
  end
  if m.actions_changed then
    save_later(m, 'actions', cmsgpack.pack(m.actions))
  end
  if m.latest_step then
    save_later(m, 'latest_step', '{"id":' .. cjson.encode(m.latest_step_id) .. m.latest_step .. '}')
  end
  save_head(m)
  if m.frames and m.is_bulky then
    -- This follows no viewer's cursor, so each of them reads the message.
    broadcast(m, 'events', '-', '')
  elseif m.frames and not head.unlisted then
    broadcast_frames(m)
  end
  if m.refresh then
    broadcast(m, 'refresh', '-', '')
  end
end
