-- How some unsettled messages stand, without their input or their text.
-- request: { org, ids }. Gives a list of { facts, options, the latest step events }.

-- The member as it is stored. A quote inside a JSON string is escaped, so this finds keys only.
local function option(options, name)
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

local results = {}
for _, id in ipairs(request.ids) do
  local m = load(id)
  local head = m.head
  if head and head.org == request.org and not head.settled then
    local options, steps = redis.call('HGET', m.key, 'options') or '', {}
    for _, event in ipairs(redis.call('LRANGE', m.key .. ':journal', -12, -1)) do
      if string.find(event, '^{"type":"step"') then
        steps[#steps + 1] = event
      end
    end
    local facts = {
      message_id = id,
      state = head.state,
      age_ms = math.max(now - head.created_at, 0),
      buffer_events = head.buffer_events,
      buffer_bytes = head.buffer_bytes,
    }
    local named = option(options, 'conversation_id') .. option(options, 'user_id')
    results[#results + 1] = { cjson.encode(facts), named .. option(options, 'agent'), steps }
  end
end
return results
