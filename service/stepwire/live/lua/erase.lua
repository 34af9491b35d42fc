-- P4: leaves only the ids of a message, and tells its viewers and the turn log.
-- Without `user_id` it takes every message of the organisation. Gives true for each one it took.
-- include: call, each, keys, store, lifetime, buffer, message

local message_ids, org, user_id = request.items, request.org, request.user_id

local function erase(m)
  local old, options = m.head, options_of(m)
  local ids = option(options, 'conversation_id') .. option(options, 'request_id')
  lifetime.delete_parts(m)
  local cursor = digits(old.seq + 1) .. '-' .. TAG
  if not old.settled then
    count_as_settled(m)
  end
  m.head = new_head(old.org, {
    created_at = old.created_at,
    history = old.history,
    version = old.version,
    leaves_at = old.leaves_at,
    seq = old.seq + 1,
    cursor = cursor,
    floor = cursor,
    state = 'cancelled',
    settled = true,
    erased = true,
  })
  redis.call('HSET', m.key, 'options', ids)
  redis.call('PEXPIRE', m.key, PINNED)
  m.changed = true
  commit(m)
  -- Only this tells a user token's stream that the message was its person's (U1).
  broadcast(m, 'refresh', '-', old.user_id or '')
  spend(4 * EVENT_WORK)
end

return reply(each(message_ids, function(id)
  local m = load(id)
  local head = m.head
  local is_theirs = head and head.org == org and (not user_id or head.user_id == user_id)
  if is_theirs and not head.erased then
    erase(m)
  end
  return is_theirs
end))
