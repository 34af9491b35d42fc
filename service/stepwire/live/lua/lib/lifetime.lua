-- How long a message's keys stay in Redis.
-- include: call, keys

local PARTS = { '', ':buffer', ':text', ':reasoning', ':journal', ':private' }

local function expire_in(m, milliseconds)
  for _, part in ipairs(PARTS) do
    redis.call('PEXPIRE', m.key .. part, milliseconds)
  end
end

local function delete_parts(m)
  for _, part in ipairs(PARTS) do
    redis.call('UNLINK', m.key .. part)
  end
end

local function remove(m)
  delete_parts(m)
  redis.call('ZREM', m.prefix .. 'deadlines', m.id)
  redis.call('ZREM', conversation_key(m.scope), m.id)
  redis.call('SREM', conversation_key(m.scope) .. ':unsettled', m.id)
end

-- The keys outlast the time at which the sweeper should remove them, so that it can.
local function expire_with_margin(m, milliseconds)
  expire_in(m, digits(math.max(milliseconds, 0) + 60000))
end

-- Has the sweeper remove a settled message after a while.
local function linger(m, milliseconds)
  m.head.leaves_at = now + milliseconds
  redis.call('ZADD', m.prefix .. 'deadlines', m.head.leaves_at, m.id)
  expire_with_margin(m, milliseconds)
end

return {
  expire_in = expire_in,
  expire_with_margin = expire_with_margin,
  linger = linger,
  delete_parts = delete_parts,
  remove = remove,
}
