-- Reading a whole message.
-- include: each, store

-- Gives everything that a snapshot is folded from. With `whole`, that is enough for a record too.
local function contents(m, whole)
  local head = m.head
  local facts = {
    org = head.org,
    cursor = head.cursor,
    state = head.state,
    settled = head.settled,
    erased = head.erased,
    created_at = head.created_at,
    first_text_at = head.first_text_at,
    history = head.history,
    version = head.version,
    key_name = head.key_name,
    other_keys = head.other_keys,
    producer = head.creator,
  }
  local text = redis.call('GET', m.key .. ':text') or ''
  local reasoning = redis.call('GET', m.key .. ':reasoning') or ''
  local journal = redis.call('LRANGE', m.key .. ':journal', 0, -1)
  local private = whole and redis.call('LRANGE', m.key .. ':private', 0, -1) or {}
  -- A restored message has its whole snapshot in the first entry, which `head.bytes` leaves out.
  spend(EVENT_WORK + head.bytes + #text + #reasoning + #(journal[1] or ''))
  spend((head.stale_bytes or 0) + (head.input_bytes or 0))
  return { cjson.encode(facts), options_of(m), text, reasoning, journal, private }
end
