-- W10: a viewer stops a request that no producer has started.
-- include: call, keys, store, lifetime, message
--
-- The request id may be made up. So the cancelled message stays out of the turn log until a
-- producer writes to it, and a conversation keeps only so many of them.

local STOP_KEPT_MS = 24 * 60 * 60 * 1000
local MOST_STOPS = 200
-- The ones after these are `unlisted`: the conversation's lists and streams leave them out.
local MOST_LISTED_STOPS = 3

local function stops_key(m)
  return conversation_key(m.scope) .. ':stops'
end

-- Marks a message that is about to be created.
local function begin(m)
  local key = stops_key(m)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', digits(now - STOP_KEPT_MS))
  local waiting = redis.call('ZCARD', key)
  if waiting >= MOST_STOPS then
    local oldest = load(redis.call('ZRANGE', key, 0, 0)[1])
    redis.call('ZREM', key, oldest.id)
    if oldest.head and is_early_stop(oldest.head) then
      lifetime.remove(oldest)
    end
  end
  redis.call('ZADD', key, NOW, m.id)
  redis.call('PEXPIRE', key, STOP_KEPT_MS)
  m.head.early_stop, m.head.unlisted = true, waiting >= MOST_LISTED_STOPS or nil
  m.linger_for = STOP_KEPT_MS
end

-- A producer has come, so the message becomes a turn like any other that was cancelled.
local function make_turn(m)
  local head = m.head
  redis.call('ZREM', stops_key(m), m.id)
  if head.unlisted then
    head.created_at, m.refresh = next_created_at(m), true
    redis.call('ZADD', conversation_key(m.scope), head.created_at, m.id)
  end
  head.early_stop, head.unlisted, m.changed = nil, nil, true
end

return { begin = begin, make_turn = make_turn }
