-- A short cut for nearly all envelopes: the author's next deltas of a text that has begun.
-- It reads only the tip, and gives nil for anything else, which `run` then does in full.

local function append_plain(job)
  local id, events = job.id, job.events
  local scope = string.sub(id, 5, 28)
  local prefix = prefix_of_scope(scope)
  local key, field = prefix .. id, 'p:' .. job.producer
  local found = redis.call('HMGET', key, 'tip', field)
  if not found[1] or tonumber(found[2]) ~= job.index then
    return
  end
  local seq, buffer_events, buffer_bytes, bytes, length, _, previous, floor, other_bytes, writer =
    struct.unpack(TIP, found[1])
  local frames, json, cursor = { '' }, { '' }, nil
  for i = 1, #events do
    local event = events[i]
    json[i], bytes, length = event.json, bytes + event.bytes, length + event.length
    frames[i], cursor = stamp('{"type":"text","delta":"' .. event.json .. '"', id, seq + i, event.at)
  end
  local fits = bytes <= settings.max_text_bytes and bytes + other_bytes <= settings.max_message_bytes
  if not fits or writer ~= job.org .. '\n' .. job.producer then
    return
  end

  local body = frames[2] and table.concat(frames) or frames[1]
  local next_index = job.index + #events
  seq = seq + #events
  redis.call('APPEND', key .. ':text', json[2] and table.concat(json) or json[1])
  buffer_events, buffer_bytes, floor =
    buffer(prefix, id, frames, #body, buffer_events, buffer_bytes, floor)
  publish(prefix, scope, 'events', id, previous, cursor, body)
  local tip = struct.pack(
    TIP, seq, buffer_events, buffer_bytes, bytes, length, now, cursor, floor, other_bytes, writer
  )
  redis.call('HSET', key, 'tip', tip, field, digits(next_index))
  return { state = 'running', seq = seq, next_index = next_index }
end
