-- The messages of a conversation, newest first, as ids and `created_at` in turn.
-- request: { scope, from, to, limit, unsettled }. With `unsettled`, those follow, of any age.

local key = conversation_key(request.scope)
local found = redis.call(
  'ZRANGE', key, request.to, request.from, 'BYSCORE', 'REV', 'LIMIT', 0, request.limit, 'WITHSCORES'
)
for _, id in ipairs(request.unsettled and redis.call('SMEMBERS', key .. ':unsettled') or {}) do
  found[#found + 1] = id
  found[#found + 1] = redis.call('ZSCORE', key, id) or '0'
end
return found
