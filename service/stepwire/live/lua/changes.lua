-- R6: gives the time, whether Redis still has all that it had at `since`, and the channels that
-- may have had a broadcast since then. `reply` in lib/buffer.lua notes those.
-- include: call

local KEPT_MS = 10000

local key, mark, since = KEYS[1], request.mark, request.since

-- Each process leaves a mark at each call. A Redis that was emptied or rolled back lacks the last.
local has_mark = tonumber(redis.call('ZSCORE', key, mark)) == since
local is_intact = has_mark and since <= now and now - since < KEPT_MS
redis.call('ZADD', key, NOW, mark)
local channels = redis.call('ZRANGE', key, math.min(since, now), '+inf', 'BYSCORE')
redis.call('ZREMRANGEBYSCORE', key, '-inf', now - KEPT_MS)
redis.call('PEXPIRE', key, KEPT_MS)
return { now, is_intact and 1 or 0, table.concat(channels, ' ') }
