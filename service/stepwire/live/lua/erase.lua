-- P4: leaves only the ids of a message, and tells its viewers and the turn log.
-- request: { ids, org, user_id }. Without `user_id` it takes every message of the organisation.

local function erase(m)
  local old = m.head
  local options = cjson.decode('{' .. string.sub(redis.call('HGET', m.key, 'options'), 2) .. '}')
  if not old.settled then
    count_as_settled(m)
  end
  delete_parts(m)
  local head = new_head(old.org)
  head.created_at, head.history, head.version = old.created_at, old.history, old.version
  head.seq, head.leaves_at = old.seq + 1, old.leaves_at
  head.cursor = digits(head.seq) .. '-' .. TAG
  head.floor, head.state, head.settled, head.erased = head.cursor, 'cancelled', true, true
  m.head = head
  redis.call('HSET', m.key, 'options', ',"conversation_id":' .. cjson.encode(options.conversation_id)
    .. ',"request_id":' .. cjson.encode(options.request_id))
  redis.call('PEXPIRE', m.key, PINNED)
  m.changed, m.refresh = true, true
  commit(m)
end

local erased = {}
for _, id in ipairs(request.ids) do
  local m = load(id)
  local head = m.head
  if head and head.org == request.org and (not request.user_id or head.user_id == request.user_id) then
    if not head.erased then
      erase(m)
    end
    erased[id] = true
  end
end
return reply(erased)
