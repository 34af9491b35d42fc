-- Gives the time, the latest slots (oldest first), and the audience of each living process.
-- request: { slots, slot_ms, read_ms }

local prefix = shard_prefix(0) .. 'pulse:'
local slots, audiences = {}, {}
for i = 1, request.slots do
  local start = now - now % request.slot_ms - (request.slots - i) * request.slot_ms
  slots[i] = redis.call('HGETALL', prefix .. digits(start))
end
for _, process in ipairs(redis.call('ZRANGE', prefix .. 'processes', NOW, '+inf', 'BYSCORE')) do
  audiences[#audiences + 1] = redis.call('GET', prefix .. 'of:' .. process) or nil
end
-- A full Redis refuses this, and is what an operator most needs to see.
redis.pcall('SET', prefix .. 'read', 1, 'PX', request.read_ms)
return { now, slots, audiences }
