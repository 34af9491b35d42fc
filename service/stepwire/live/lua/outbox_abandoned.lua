-- Of a list of message ids, those of which the turn log will get no further version.

local found = {}
for _, id in ipairs(request) do
  local m = address(id)
  local is_open = redis.call('SISMEMBER', conversation_key(m.scope) .. ':unsettled', id) == 1
    or redis.call('ZSCORE', m.prefix .. 'outbox', id)
  if not is_open or redis.call('EXISTS', m.key) == 0 then
    found[#found + 1] = id
  end
end
return found
