-- W5: ends what is overdue, and removes what has lingered. Any node may run it, at any time.
-- Gives { org, cancelled } for a message whose actions were abandoned, and false for any other.
-- include: call, each, store, lifetime, buffer, deadlines, due, message, actions, pauses, events

local message_ids, grace_from = request.items, request.grace_from

local RETRY_MS = 10000

local function time_out(m)
  if m.head.completes_at then
    complete(m, '{"type":"completed"')
  elseif end_of_life(m.head) <= now then
    fail(m, 'timeout', 'The agent took too long.')
  else
    fail(m, 'timeout', 'The agent stopped responding.')
  end
end

local function sweep(id)
  local deadlines = address(id).prefix .. 'deadlines'
  if not is_still_due(deadlines, id) then
    return false
  end
  -- If the rest fails, the message waits its turn again and does not stand in front of the others.
  redis.call('ZADD', deadlines, now + RETRY_MS, id)
  spend(2 * EVENT_WORK)
  local m = load(id)
  local head = m.head
  if not head or head.settled then
    return lifetime.remove(m)
  end
  actions.expire(m)
  actions.abandon(m, grace_from)
  pauses.review(m)
  if not TERMINAL[head.state] and deadline(head, grace_from) <= now then
    time_out(m)
  end
  m.reschedule = nil
  commit(m)
  if not head.settled then
    redis.call('ZADD', deadlines, deadline(head, grace_from), id)
  end
  return m.has_cancels_for_sql and { org = head.org, cancelled = actions.cancelled_ones(m) }
end

return reply(each(message_ids, sweep))
