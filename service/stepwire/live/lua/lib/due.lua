-- Finding what is due in a sorted set that each shard has, and whose scores are times.
-- include: call, each

-- The sets are the first `count` of the call's keys. Gives a list of members for each set that has
-- some due, with at most `limit` members in all.
local function find_due(count, limit)
  local sets, found, most = { unpack(KEYS, 1, count) }, {}, digits(limit)
  if redis.call('EXISTS', unpack(sets)) == 0 then
    return found
  end
  local results = each(sets, function(key)
    local members = redis.call('ZRANGE', key, '-inf', NOW, 'BYSCORE', 'LIMIT', '0', most)
    if members[1] then
      limit = limit - #members
      most = digits(limit)
      return members
    end
  end)
  for _, result in ipairs(results) do
    found[#found + 1] = result or nil
  end
  return found
end

-- Another node may have dealt with the member since `find_due` gave it.
local function is_still_due(key, member)
  local score = redis.call('ZSCORE', key, member)
  return score and tonumber(score) <= now
end
