-- Adds up what the shards hold in buffers and in the outbox.
-- include: call, keys

local shards = request.shards

local totals = { events = 0, bytes = 0, outbox = 0, outbox_age = 0 }
for _, shard in ipairs(shards) do
  local prefix = shard_prefix(shard)
  local held = redis.call('HMGET', prefix .. 'buffered', 'events', 'bytes')
  totals.events, totals.bytes = totals.events + (held[1] or 0), totals.bytes + (held[2] or 0)
  local depth = redis.call('ZCARD', prefix .. 'outbox')
  if depth > 0 then
    local oldest = redis.call('ZRANGE', prefix .. 'outbox', 0, 0, 'WITHSCORES')[2]
    totals.outbox = totals.outbox + depth
    totals.outbox_age = math.max(totals.outbox_age, now - oldest)
  end
end
return cjson.encode(totals)
