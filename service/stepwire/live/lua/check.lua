-- R6: where things stand, so that a node can tell whether it missed a broadcast.
-- request: a list of message ids and conversation scopes. Gives each one's cursor, or the
-- `created_at` of its newest message; '' if Redis has none.

local results = {}
for i, name in ipairs(request) do
  if string.sub(name, 1, 4) == 'msg_' then
    local tip = redis.call('HGET', address(name).key, 'tip')
    results[i] = tip and select(7, struct.unpack(TIP, tip)) or ''
  else
    results[i] = redis.call('ZRANGE', conversation_key(name), -1, -1, 'WITHSCORES')[2] or ''
  end
end
return table.concat(results, ' ')
