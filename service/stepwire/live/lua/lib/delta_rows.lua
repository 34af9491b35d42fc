-- The author's next delta of a text or a reasoning that has begun, as most envelopes are.
-- include: call, store, buffer
--
-- Such a job is its message id, a row of strings and three keys. Each table or string that Lua has
-- to make costs about as much as a command. live/write/delta_jobs.py makes the row.

local rows, position = ARGV[4], 1
local next_key = 3 -- The keys of the rows follow those of buffer.lua.
local counters, frames = {}, {} -- Every row uses these again.

local NOT_PLAIN = { refused = 'not_plain' }

-- Once a row is sent back, so are the later jobs for its message, or they would overtake it.
local sent_back = {}

-- Counts a delta of reasoning. Gives the new head, or nil if the delta is more than an append.
local function head_with_reasoning(key, writer, size)
  local head = cmsgpack.unpack(redis.call('HGET', key, 'head'))
  local bytes = head.reasoning_bytes or 0
  head.reasoning_bytes, counters.other_bytes = bytes + size, counters.other_bytes + size
  local is_plain = plain_writer_of(head, bytes, head.reasoning_half) == writer
  return is_plain and bytes + size <= settings.max_text_bytes and cmsgpack.pack(head) or nil
end

-- Gives the new seq. If there is more to do than to append, it writes nothing and gives nil.
local function append_row(id, key, buffer_key, string_key)
  local channel, writer, field, kind, index, next_index, json, size, characters, at
  channel, writer, field, kind, index, next_index, json, size, characters, at, position =
    struct.unpack('ssssssssss', rows, position)
  local found = not sent_back[id] and redis.call('HMGET', key, 'tip', field)
  if not (found and found[1] and found[2] == index) then
    return nil
  end
  local c = unpack_counters(found[1], counters)
  local is_plain, head
  if kind == 'text' then
    c.text_bytes, c.text_length = c.text_bytes + size, c.text_length + characters
    is_plain = c.plain_writer == writer and c.text_bytes <= settings.max_text_bytes
  else
    head = head_with_reasoning(key, writer, size)
    is_plain = head
  end
  if not is_plain or c.text_bytes + c.other_bytes > settings.max_message_bytes then
    return nil
  end

  local previous, members = c.cursor, '{"type":"' .. kind .. '","delta":"' .. json .. '"'
  c.seq, c.heard_at = c.seq + 1, now
  frames[1], c.cursor = stamp(members, id, c.seq, at ~= '' and at)
  -- The writes are in the order that `commit` has, and for the same reason.
  buffer(buffer_key, c, frames, #frames[1])
  redis.call('APPEND', string_key, json)
  if head then
    redis.call('HSET', key, 'tip', pack_counters(c), field, next_index, 'head', head)
  else
    redis.call('HSET', key, 'tip', pack_counters(c), field, next_index)
  end
  publish(channel, 'events', id, previous, c.cursor, frames[1])
  return c.seq
end

local function run_row(id)
  local first = next_key
  next_key = first + 3
  local seq = append_row(id, KEYS[first], KEYS[first + 1], KEYS[first + 2])
  if not seq then
    sent_back[id] = true
  end
  return seq or NOT_PLAIN
end
