-- N5: gives some of what links with an ended lease spoke for, each as a link and one of its holds.
-- include: call, each, keys, links

if redis.call('EXISTS', unpack(KEYS)) == 0 then
  return { {}, {} }
end

local lapsed = {}
local failures = each(request.shards, function(shard)
  local prefix = shard_prefix(shard)
  local leases = leases_key(prefix)
  local links = redis.call('ZRANGE', leases, '-inf', NOW, 'BYSCORE', 'LIMIT', 0, request.limit)
  for _, link in ipairs(links) do
    local room = request.limit - #lapsed
    if room == 0 then
      return
    end
    local holds = redis.call('ZRANGE', holds_key(prefix, link), 0, room - 1)
    for _, hold in ipairs(holds) do
      lapsed[#lapsed + 1] = { link, hold }
    end
    if not holds[1] then
      redis.call('ZREM', leases, link)
    end
  end
end)
return { lapsed, failures }
