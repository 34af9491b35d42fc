-- K3: puts one entry in the place of the entries that a message's journal and private list had
-- when they were read. Python folds them between the two calls: see live/write/compaction.py.
-- request: `id`. The second call adds the `reading` that the first gave, and the measured `bytes`.
-- ARGV[4], ARGV[5]: in the second call, the new first entries of the two lists
-- include: call, each, store, contents, lifetime, buffer

local m = load(request.id)
local head, journal_key, private_key = m.head, m.key .. ':journal', m.key .. ':private'

local function end_of_entry(key, number)
  return number > 0 and string.sub(redis.call('LINDEX', key, number - 1) or '', -200) or ''
end

-- The lists only grow at their ends, unless Redis rolls back or another node compacts them. Either
-- changes this, since an event ends in its cursor (R2).
local function fingerprint(journal_entries, private_entries)
  return redis.sha1hex(head.history .. digits(head.compactions or 0)
    .. end_of_entry(journal_key, journal_entries) .. end_of_entry(private_key, private_entries))
end

local function read()
  local found = contents(m, true)
  local journal_entries, private_entries = #found[5], #found[6]
  local reading = {
    journal_entries = journal_entries,
    private_entries = private_entries,
    fingerprint = fingerprint(journal_entries, private_entries),
    bytes = head.bytes,
    stale_bytes = head.stale_bytes,
  }
  return { cjson.encode(reading), found }
end

local function begin_with(key, first, rest)
  table.insert(rest, 1, first)
  redis.call('UNLINK', key)
  push(key, rest)
end

local function write(reading, journal_entry, private_entry)
  if reading.fingerprint ~= fingerprint(reading.journal_entries, reading.private_entries) then
    return
  end
  local later_events = redis.call('LRANGE', journal_key, reading.journal_entries, -1)
  local later_private = redis.call('LRANGE', private_key, reading.private_entries, -1)
  local stale_bytes = head.stale_bytes - reading.stale_bytes
  head.bytes = head.bytes - reading.bytes + request.bytes + #options_of(m)
  head.stale_bytes = stale_bytes > 0 and stale_bytes or nil
  head.compactions = (head.compactions or 0) + 1
  begin_with(journal_key, journal_entry, later_events)
  begin_with(private_key, private_entry, later_private)
  save_head(m)
  if head.leaves_at then
    lifetime.expire_with_margin(m, head.leaves_at - now)
  end
end

-- A message that was erased, or restored from the turn log, has nothing stale either.
if not head or not head.stale_bytes then
  return false
elseif request.reading then
  return write(request.reading, ARGV[4], ARGV[5])
end
return read()
