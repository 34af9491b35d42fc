-- Finds an organisation's unsettled messages among the deadlines, a slice at a time.
-- request: { org, shards, offset and seen (both in the first shard), budget }
-- Gives { shards finished, offset, seen, ids and creation times }.

local found, budget, offset, seen = {}, request.budget, request.offset, request.seen
for finished, shard in ipairs(request.shards) do
  local prefix = shard_prefix(shard)
  local expected = tonumber(redis.call('HGET', prefix .. 'unsettled', request.org)) or 0
  while seen < expected do
    if budget <= 0 then
      return { finished - 1, offset, seen, found }
    end
    local ids = redis.call('ZRANGE', prefix .. 'deadlines', offset, offset + 24)
    for _, id in ipairs(ids) do
      local head = load(id).head
      if head and head.org == request.org and not head.settled then
        found[#found + 1], seen = { id, head.created_at }, seen + 1
      end
    end
    if #ids == 0 then
      break
    end
    offset, budget = offset + #ids, budget - #ids
  end
  offset, seen = 0, 0
end
return { #request.shards, 0, 0, found }
