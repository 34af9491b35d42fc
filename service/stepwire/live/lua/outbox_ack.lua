-- request: a list of { id, history, version } that the turn log has stored.

for _, stored in ipairs(request) do
  local m = load(stored.id)
  local head = m.head
  redis.call('ZREM', m.prefix .. 'outbox:due', m.id)
  if head and (head.history ~= stored.history or head.version ~= stored.version) then
    if redis.call('ZSCORE', m.prefix .. 'outbox', m.id) then
      redis.call('ZADD', m.prefix .. 'outbox:due', NOW, m.id)
    end
  elseif redis.call('ZREM', m.prefix .. 'outbox', m.id) == 1 and head and head.settled then
    linger(m)
    save_head(m)
  end
end
