-- U1: a user token stops a request of which it is not known yet whose it is.
-- include: call, keys
--
-- Creating the message cancelled, as W10 does, would stop another person's request too. So the stop
-- is only noted, and takes effect if the message gets that person as its `user_id`.

local KEPT_MS = 60 * 60 * 1000
local MOST = 1000

-- Gives the key and the member. The hash leaves nothing of the person for an erasure to miss.
local function place(id, user_id)
  return conversation_key(scope_of(id)) .. ':stops:own', redis.sha1hex(id .. user_id)
end

local function note(id, user_id)
  local key, member = place(id, user_id)
  redis.call('ZADD', key, NOW, member)
  redis.call('PEXPIRE', key, KEPT_MS)
  if redis.call('ZCARD', key) > MOST then
    redis.call('ZREM', key, redis.call('ZRANGE', key, 0, 0)[1])
  end
end

local function has(id, user_id)
  local noted_at = redis.call('ZSCORE', place(id, user_id))
  return noted_at and now - tonumber(noted_at) < KEPT_MS
end

return { note = note, has = has }
