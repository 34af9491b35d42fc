-- R1, R2: gives the events after a cursor if the buffer still follows it, else the whole message.
-- include: call, each, store, contents

-- Each is { id, cursor, whole, unless_logged }. `whole` asks for the turn log's record.
local reads = request.items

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

return each(reads, function(wanted)
  local m = load(wanted.id)
  local head = m.head
  if not head or (wanted.whole and is_early_stop(head)) then
    return { 'absent' }
  end
  -- A message lingers only while the turn log has its latest version.
  if wanted.unless_logged and head.leaves_at and not head.erased then
    return { 'absent' }
  end
  local frames = wanted.cursor and frames_after(m, wanted.cursor)
  if frames then
    spend(#frames)
    return { 'replay', head.org, head.cursor, head.settled and 1 or 0, frames }
  end
  return { 'contents', contents(m, wanted.whole) }
end)
