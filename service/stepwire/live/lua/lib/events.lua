-- What each event does to a message that is not terminal.
-- include: call, store, message, halves, inputs, actions, pauses
--
-- An event is the EventPiece of live/write/job.py. Its `members` reach viewers unread, so only a
-- field that a script decides on is named here.

local function drop_text(m)
  m.text = { replaces = true }
  m.head.text_bytes, m.head.text_length, m.head.text_half, m.head.lost = 0, 0, nil, nil
end

local function finish(m, state, members, at)
  local head = m.head
  if head.text_half or head.reasoning_half or head.step_halves then
    halves.replace_all(m, at)
  end
  if state ~= 'completed' then
    actions.cancel_unclaimed(m)
  end
  if state == 'cancelled' and head.resumes then
    pauses.note_for_sql(m)
  end
  emit(m, members, at)
  head.state, head.completes_at = state, nil
  m.reschedule, m.changed = true, true
  time_since_creation(m, state)
end

-- Cancels a message for someone other than its producer, who hears of it in the next receipt.
local function stop(m, members)
  m.head.cancel_unheard = true
  count('cancels_asked')
  finish(m, 'cancelled', members)
end

local function fail(m, category, message)
  local members = '{"type":"failed","category":"' .. category .. '","retryable":true'
  finish(m, 'failed', members .. ',"message":"' .. message .. '"')
end

-- `whole` says that nothing of the answer can be missing, even if Redis once lost the message.
local function complete(m, members, at, whole)
  if m.head.lost and not whole then
    fail(m, 'internal', 'Part of the answer was lost.')
  else
    finish(m, 'completed', members, at)
  end
end

local APPLY = {}

function APPLY.text(m, event)
  local head, kind = m.head, event.type
  local json, bytes, length = event.json, event.bytes, event.length
  if head.text_half or head.reasoning_half or event.low or event.high then
    json, bytes, length, head[kind .. '_half'] = halves.join(head[kind .. '_half'], event)
  end
  add_delta(m, event, json, bytes, length)
end

APPLY.reasoning = APPLY.text

function APPLY.text_reset(m, event)
  local head, members = m.head, event.members
  drop_text(m)
  if event.takeover then
    actions.cancel_unclaimed(m)
    m.reasoning = { replaces = true }
    head.reasoning_bytes, head.reasoning_half, head.completes_at = nil, nil, nil
    members = members .. ',"takeover":true'
  end
  head.bytes = head.bytes + event.bytes
  emit(m, members, event.at)
end

function APPLY.completed(m, event, job)
  if event.has_text then
    drop_text(m)
    m.head.first_text_at = m.head.first_text_at or tonumber(event.at) or now
  end
  if event.checkpoint and (job.index or not m.head.lost) then
    pauses.begin(m, event.checkpoint, job.key_name)
  end
  complete(m, event.members, event.at, job.index)
end

function APPLY.failed(m, event)
  finish(m, event.type, event.members, event.at)
end

APPLY.cancelled = APPLY.failed

-- Gives a step's status, kind and name as the hash holds them, or false for no step.
local function stored_step(m, id)
  m.steps = m.steps or {}
  if m.steps[id] == nil then
    m.steps[id] = m.head.steps and redis.call('HGET', m.key, 's:' .. id) or false
  end
  return m.steps[id]
end

function APPLY.step(m, event, job)
  local head, known = m.head, stored_step(m, event.id)
  local status, kind, name = event.status or 'ok', event.kind, event.name
  if known then
    local old_status, old_kind, old_name = string.match(known, '^(%a+) (%a+) (.*)$')
    if old_status ~= 'running' and (not event.status or status == 'running') then
      status = old_status
    end
    kind, name = kind or old_kind, name or old_name
  else
    if not head.steps then
      time_since_creation(m, 'first_step')
    end
    kind, head.steps = kind or event.kind_of_name, (head.steps or 0) + 1
  end
  head.bytes = head.bytes + event.bytes
  if head.step_halves then
    halves.replace_in_step(m, event, status)
  end
  local completed = ',"name":' .. name .. ',"kind":"' .. kind .. '","status":"' .. status .. '"'
  m.steps[event.id] = status .. ' ' .. kind .. ' ' .. name
  save_later(m, 's:' .. event.id, m.steps[event.id])
  m.latest_step_id, m.latest_step = event.id, completed
  local added = completed .. ',"text_offset":' .. digits(head.text_length)
  emit(m, event.members, event.at, false, added)
  if event.ending and (event.ending.has_text or job.index) then
    APPLY.completed(m, event.ending, job)
  elseif event.ending then
    -- Steps that were sent without waiting may still be on their way.
    head.completes_at, m.reschedule = head.completes_at or now + settings.done_delay, true
  end
end

function APPLY.step_delta(m, event)
  if event.step_has_ended then
    return count('late')
  end
  local head, json, bytes = m.head, event.json, event.bytes
  if head.step_halves or event.low or event.high then
    local _, half
    json, bytes, _, half = halves.join(halves.swap(head, event.field, event.id), event)
    halves.swap(head, event.field, event.id, half)
  end
  head.bytes = head.bytes + bytes
  emit(m, event.members .. ',"delta":"' .. json .. '"', event.at)
end

function APPLY.input_taken(m, event)
  inputs.take(m, event.id, event.at)
end

function APPLY.action(m, event, job)
  if actions.find(m, event.id) then
    return
  end
  local stored = job.stored_statuses and job.stored_statuses[event.id]
  local is_only_confirmed = stored and stored.status == 'confirmed'
  if is_only_confirmed and (m.head.replaced or stored.digest ~= event.digest) then
    stored = nil
  end
  if not stored and m.head.replaced then
    stored, m.has_cancels_for_sql = { status = 'cancelled', reason = 'regenerated' }, true -- A7
  end
  m.head.bytes = m.head.bytes + event.bytes
  actions.adopt(m, actions.add(m, event), stored or { status = 'proposed' }, event.at)
end

function APPLY.log() end

-- An event on which no script decides, such as `data`, only goes to the viewers and the journal.
local function pass_on(m, event)
  m.head.bytes = m.head.bytes + event.bytes
  emit(m, event.members, event.at)
end

local function apply(m, event, job)
  local applier = APPLY[event.type] or pass_on
  applier(m, event, job)
end
