-- Gives the number of unsettled messages of each organisation.
-- KEYS: first the counts of the shards, of which there are `request.count`
-- include: call

local totals = {}
for i = 1, request.count do
  local counts = redis.call('HGETALL', KEYS[i])
  for j = 1, #counts, 2 do
    totals[counts[j]] = (totals[counts[j]] or 0) + counts[j + 1]
  end
end
return cjson.encode(totals)
