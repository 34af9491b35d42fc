-- P4: tells viewers of messages that were erased from the turn log, as erase.lua does in Redis.
-- include: call, each, keys, buffer

local erased = request.items -- Each is { id, user_id }.

return each(erased, function(message)
  publish(channel_of(scope_of(message.id)), 'refresh', message.id, '-', '0-erased', message.user_id)
  spend(EVENT_WORK)
  return true
end)
