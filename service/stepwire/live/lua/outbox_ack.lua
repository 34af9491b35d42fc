-- Takes messages out of the outbox, unless they have changed since the turn log stored them.
-- include: call, each, store, lifetime

local stored_versions = request.items -- Each is { id, history, version }.

return each(stored_versions, function(stored)
  local m = load(stored.id)
  local head = m.head
  redis.call('ZREM', m.prefix .. 'outbox:due', m.id)
  if head and (head.history ~= stored.history or head.version ~= stored.version) then
    if redis.call('ZSCORE', m.prefix .. 'outbox', m.id) then
      redis.call('ZADD', m.prefix .. 'outbox:due', NOW, m.id)
    end
  elseif redis.call('ZREM', m.prefix .. 'outbox', m.id) == 1 and head and head.settled then
    lifetime.linger(m, settings.linger)
    save_head(m)
  end
end)
