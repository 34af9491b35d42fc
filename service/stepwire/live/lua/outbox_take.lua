-- Leases messages for the turn log. Gives a list of { id, contents }.
-- request: { shards, limit, bytes, lease }

local taken, left, bytes = {}, request.limit, request.bytes
for _, shard in ipairs(request.shards) do
  local prefix = shard_prefix(shard)
  local due = prefix .. 'outbox:due'
  for _, id in ipairs(redis.call('ZRANGE', due, '-inf', NOW, 'BYSCORE', 'LIMIT', 0, left)) do
    local m = load(id)
    if m.head then
      -- A full Redis lets a script go on once it has removed something, and the drain makes room.
      redis.call('ZREM', due, id)
      redis.call('ZADD', due, now + request.lease, id)
      taken[#taken + 1] = { id, contents(m, true) }
      left, bytes = left - 1, bytes - m.head.bytes - m.head.text_bytes
    else
      redis.call('ZREM', due, id)
      redis.call('ZREM', prefix .. 'outbox', id)
    end
    if left == 0 or bytes <= 0 then
      return taken
    end
  end
end
return taken
