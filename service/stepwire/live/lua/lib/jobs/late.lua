-- W4: viewers see nothing of a late event, and the turn log gets what it has a use for.
-- include: call, buffer, message, jobs/introduce

local function take(m, event, job)
  count('late')
  if m.head.bytes > settings.max_message_bytes then
    return
  end
  -- P6: a key that had no part in the message may add to its record, and may replace nothing.
  local adds_only = part_of(m, job) == 'latecomer' and not job.is_admin
  local closing = adds_only and ',"adds_only":true}' or '}'
  if event.type == 'step' then
    local kind = event.kind or event.kind_of_name
    keep_private(m, event.members .. ',"late":true,"at":' .. (event.at or NOW)
      .. (event.name and ',"name":' .. event.name or '')
      .. (kind and ',"kind":"' .. kind .. '"' or '')
      .. (event.status and ',"status":"' .. event.status .. '"' or '') .. closing)
    m.changed = true
  end
  if event.private then
    keep_private(m, string.sub(event.private, 1, -2) .. closing)
    m.changed = true
  end
end

return { take = take }
