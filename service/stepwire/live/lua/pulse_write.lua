-- One process's pulse: adds its counts to the present slot, and says that it is alive.
-- request: { process, counts, viewers, audience, slot_ms, kept_ms, alive_ms }
-- Gives 1 while somebody reads the pulses.

local prefix = shard_prefix(0) .. 'pulse:'
local slot = prefix .. digits(now - now % request.slot_ms)
for name, amount in pairs(request.counts) do
  redis.call('HINCRBYFLOAT', slot, name, amount)
end
redis.call('HSET', slot, 'viewers ' .. request.process, request.viewers)
redis.call('PEXPIRE', slot, request.kept_ms)

local processes = prefix .. 'processes'
redis.call('ZREMRANGEBYSCORE', processes, '-inf', NOW)
redis.call('ZADD', processes, digits(now + request.alive_ms), request.process)
redis.call('PEXPIRE', processes, request.alive_ms)
redis.call('SET', prefix .. 'of:' .. request.process, request.audience, 'PX', request.alive_ms)
return redis.call('EXISTS', prefix .. 'read')
