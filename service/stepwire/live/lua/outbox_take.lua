-- Leases messages for the turn log. Gives the contents of each, or false if it is not to be stored.
-- include: call, each, store, contents, due

local message_ids, lease_ms = request.items, request.lease

return each(message_ids, function(id)
  local prefix = address(id).prefix
  local due = prefix .. 'outbox:due'
  if not is_still_due(due, id) then
    return false
  end
  -- A full Redis lets a script go on once it has removed something, and the drain makes room.
  -- The lease comes before the reading, so that a damaged message waits its turn again.
  redis.call('ZREM', due, id)
  redis.call('ZADD', due, now + lease_ms, id)
  local m = load(id)
  if m.head then
    return contents(m, true)
  end
  redis.call('ZREM', due, id)
  redis.call('ZREM', prefix .. 'outbox', id)
  return false
end)
