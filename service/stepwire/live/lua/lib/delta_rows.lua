-- The author's next deltas of a text that has begun, which is what most envelopes hold.
-- include: call, keys, store, buffer
--
-- Such a job is its message id and a row of strings, since decoding tables would cost more than the
-- rest of its work. `text_row` in live/write/job.py makes the row.

local rows, position = ARGV[4], 1
local counters = {} -- Every row uses this again.

local NOT_PLAIN = { refused = 'not_plain' }

-- Once a row is sent back, so are the later jobs for its message, or they would overtake it.
local sent_back = {}

-- Gives the new seq. If there is more to do than to append, it writes nothing and gives nil.
local function append_text(id, writer, field, index, next_index, at_delta)
  local scope = scope_of(id)
  local prefix = prefix_of_scope(scope)
  local key = prefix .. id
  local found = redis.call('HMGET', key, 'tip', field)
  if not found[1] or found[2] ~= index then
    return nil
  end
  unpack_counters(found[1], counters)
  local seq, previous = counters.seq, counters.cursor
  local bytes, length = counters.text_bytes, counters.text_length
  local frames, text, sse, cursor = {}, nil, nil, nil
  for i = 1, next_index - index do
    local json, size, characters, at, frame
    json, size, characters, at, at_delta = struct.unpack('ssss', rows, at_delta)
    seq, bytes, length = seq + 1, bytes + size, length + characters
    frame, cursor = stamp('{"type":"text","delta":"' .. json .. '"', id, seq, at ~= '' and at)
    frames[i], text, sse = frame, text and text .. json or json, sse and sse .. frame or frame
  end
  local fits = bytes <= settings.max_text_bytes
    and bytes + counters.other_bytes <= settings.max_message_bytes
  if not fits or counters.plain_writer ~= writer then
    return nil
  end

  counters.seq, counters.cursor, counters.heard_at = seq, cursor, now
  counters.text_bytes, counters.text_length = bytes, length
  -- The writes are in the order that `commit` has, and for the same reason.
  buffer(prefix, key .. ':buffer', counters, frames, #sse)
  redis.call('APPEND', key .. ':text', text)
  redis.call('HSET', key, 'tip', pack_counters(counters), field, next_index)
  publish(prefix, scope, 'events', id, previous, cursor, sse)
  return seq
end

local function run_row(id)
  local writer, field, index, next_index, at_delta = struct.unpack('ssss', rows, position)
  position = string.find(rows, '\1', at_delta, true) + 1
  local seq = not sent_back[id] and append_text(id, writer, field, index, next_index, at_delta)
  sent_back[id] = not seq or nil
  return seq or NOT_PLAIN
end
