-- R1, R2: the events after a cursor if the buffer still follows it, else the whole message.
-- request: a list of { id, cursor, whole }

local function frames_after(m, cursor)
  local head, key = m.head, m.key .. ':buffer'
  local seq, tag = string.match(cursor, '^(%d+)(.*)$')
  local behind = head.seq - tonumber(seq)
  if behind < 0 or behind > head.buffer_events or head.erased then
    return nil
  end
  if tag ~= '' then
    local known = behind == head.buffer_events and head.floor
      or string.match(redis.call('LINDEX', key, -behind - 1) or '', '^id: (%S+)')
    if known ~= cursor then
      return nil
    end
  end
  local frames = behind > 0 and redis.call('LRANGE', key, -behind, -1) or {}
  return #frames == behind and table.concat(frames) or nil
end

local results = {}
for i, wanted in ipairs(request) do
  local m = load(wanted.id)
  local frames = m.head and wanted.cursor and frames_after(m, wanted.cursor)
  if frames then
    results[i] = { 'replay', m.head.org, m.head.cursor, m.head.settled and 1 or 0, frames }
  else
    results[i] = m.head and { 'contents', contents(m, wanted.whole) } or { 'absent' }
  end
end
return results
