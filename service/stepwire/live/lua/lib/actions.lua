-- The life of an action (A1 to A7, Q3 to Q5).
-- include: call, each, deadlines, message
--
-- A claim is first reserved: the action has a `claim_id` and still its old status. From then on
-- nothing cancels it, and viewers hear `claimed` only once SQL has the grant.

local OPEN = { proposed = true, confirmed = true, claimed = true }
-- C5: a continuation's worker has 5 minutes to run an action. The sixth covers delays on the way.
local TIME_TO_RUN_MS = 5 * 60 * 1000
local SLACK_MS = 60 * 1000

local function all_of(m)
  if not m.actions then
    local packed = m.head.has_actions and redis.call('HGET', m.key, 'actions')
    m.actions = packed and cmsgpack.unpack(packed) or {}
  end
  return m.actions
end

local function find(m, id)
  for _, action in ipairs(all_of(m)) do
    if action.id == id then
      return action
    end
  end
end

local function members_of(m, action)
  return redis.call('HGET', m.key, 'a:' .. action.id) .. ',"status":"' .. action.status
    .. '","expires_at":' .. digits(action.expires_at)
    .. (action.reason and ',"reason":' .. cjson.encode(action.reason) or '')
end

-- An action that was restored while SQL was slow is `claimed`, and does not know by whom.
local function is_claimed(action)
  return action.claim_id or action.status == 'claimed'
end

local function is_unclaimed(action)
  return OPEN[action.status] and not is_claimed(action)
end

-- Brings up to date what the head says of the actions, and has `commit` store them.
local function save(m)
  local head = m.head
  local waited = head.waits_for_person
  head.has_actions, head.action_expires_at, head.waits_for_person = true, nil, nil
  head.action_idle_timeout = nil
  for _, action in ipairs(m.actions) do
    if action.idle_timeout and is_unclaimed(action) then
      local shortest = head.action_idle_timeout or math.huge
      head.action_idle_timeout = math.min(shortest, action.idle_timeout)
    end
    if OPEN[action.status] then
      head.action_expires_at = math.min(head.action_expires_at or math.huge, action.expires_at)
    end
    if action.now and action.confirm and action.status == 'proposed' then
      head.waits_for_person = true
    end
  end
  if waited then
    end_silence(head, false) -- W5: the wait was not the agent's silence
  end
  m.actions_changed, m.reschedule = true, true
  spend(20 * #m.actions)
end

local function set_status(m, action, status, reason, at)
  action.status, action.reason = status, reason
  emit(m, members_of(m, action), at)
  spend(EVENT_WORK)
  save(m)
  m.changed = m.changed or TERMINAL[m.head.state]
end

local function answer_of(m, action)
  local length = action.proposal_bytes
  return length and string.sub(redis.call('HGET', m.key, 'a:' .. action.id), length + 1) or ''
end

-- The answer follows the proposal's members, so every later event of the action carries it.
local function set_answer(m, action, answer)
  local field = 'a:' .. action.id
  local members = redis.call('HGET', m.key, field)
  action.proposal_bytes = action.proposal_bytes or #members
  redis.call('HSET', m.key, field, string.sub(members, 1, action.proposal_bytes) .. answer)
  spend(#members + #answer)
end

-- C2: gives the time up to which a confirmed action of a paused message must last. It waits for the
-- other answers, then for a worker to claim the continuation, and then for that worker to run it.
local function needed_until(m, confirmed)
  local last_answer = now
  for _, action in ipairs(all_of(m)) do
    if action.status == 'proposed' and action ~= confirmed then
      last_answer = math.max(last_answer, action.expires_at)
    end
  end
  return last_answer + settings.idle_timeout + TIME_TO_RUN_MS + SLACK_MS
end

local function confirm(m, action, answer, at)
  if answer then
    set_answer(m, action, answer)
  end
  if m.head.paused_by then
    action.expires_at = math.max(action.expires_at, needed_until(m, action))
  end
  set_status(m, action, 'confirmed', nil, at)
end

local function add(m, given)
  local all = all_of(m)
  local action = {
    id = given.id,
    digest = given.digest,
    confirm = given.confirm,
    is_question = given.is_question,
    now = given.now,
    status = given.status,
    reason = given.reason,
    idle_timeout = given.idle_timeout,
    expires_at = given.expires_at or now + given.expires_in,
  }
  all[#all + 1] = action
  redis.call('HSET', m.key, 'a:' .. action.id, given.members)
  if given.answer then
    set_answer(m, action, given.answer)
  end
  return action
end

-- SQL outranks Redis, but an action that has ended here stays as it is.
local function adopt(m, action, stored, at)
  if action.status and not OPEN[action.status] then
    return
  end
  local is_same_proposal = stored.digest == action.digest
  local answer = is_same_proposal and stored.answer or nil
  if stored.status == 'confirmed' then
    local is_news = action.status ~= 'confirmed' or (answer or '') ~= answer_of(m, action)
    if is_same_proposal and is_news and not is_claimed(action) then
      confirm(m, action, answer or '', at)
    end
    return
  elseif answer then
    set_answer(m, action, answer)
  end
  action.claim_id = stored.claim_id
  action.expires_at = stored.expires_at or action.expires_at
  if action.status ~= stored.status then
    set_status(m, action, stored.status, stored.reason, at)
  else
    save(m)
  end
end

local function cancel_unclaimed(m, reason)
  for _, action in ipairs(all_of(m)) do
    if is_unclaimed(action) then
      set_status(m, action, 'cancelled', reason)
    end
  end
end

-- Gives the reason, or false, for the id of each cancelled action. It gives all of them, so that a
-- retry can store in SQL what an earlier try could not (A2).
local function cancelled_ones(m)
  local cancelled = {}
  for _, action in ipairs(all_of(m)) do
    if action.status == 'cancelled' then
      cancelled[action.id] = action.reason or false
    end
  end
  return cancelled
end

local function status_at_expiry(m, action)
  if is_claimed(action) then
    return 'unknown'
  end
  -- The continuation has had this answer, and one that is tried again must get it too (C6).
  local was_handed_over = m.head.paused_by and action.is_question and action.status == 'confirmed'
  return was_handed_over and 'done' or 'expired'
end

local function expire(m)
  for _, action in ipairs(all_of(m)) do
    if OPEN[action.status] and action.expires_at <= now then
      set_status(m, action, status_at_expiry(m, action))
    end
  end
end

-- A5: cancels the actions whose agent has been silent for too long.
-- The agent is the message's author, since a takeover cancels what an earlier author proposed.
local function abandon(m, grace_from)
  local head = m.head
  if not head.action_idle_timeout then
    return
  end
  for _, action in ipairs(all_of(m)) do
    local is_watched = action.idle_timeout and is_unclaimed(action)
    if is_watched and end_of_authors_patience(head, action.idle_timeout, grace_from) <= now then
      head.waits_for_person = nil -- The agent was not waiting, so its silence counts in full.
      set_status(m, action, 'cancelled', 'abandoned')
      m.has_cancels_for_sql = true
    end
  end
  -- A node of an earlier release may have closed an action and left the head's timeout behind.
  head.waits_for_person = nil
  save(m)
end

-- Gives nil if the claim may go on to SQL.
local function reason_to_refuse(m, action, claim_id)
  if action.status == 'done' or action.status == 'failed' then
    return 'already_claimed'
  elseif not OPEN[action.status] then
    return action.reason == 'key_used' and 'key_used' or action.status
  elseif is_claimed(action) then
    return action.claim_id and action.claim_id ~= claim_id and 'already_claimed' or nil
  elseif not action.now and m.head.state ~= 'completed' then
    return 'not_completed'
  elseif action.confirm and action.status ~= 'confirmed' then
    return 'not_confirmed'
  end
end

local function is_someone_elses(m, ask)
  return ask.user and m.head.user_id and ask.user ~= m.head.user_id
end

-- Each verb gives nil, or why it refuses. `ask` is the ActionAsk of live/write/job.py.
local VERBS = {}

function VERBS.look(m, _, ask)
  return is_someone_elses(m, ask) and 'forbidden' or nil
end

function VERBS.confirm(m, action, ask)
  if is_someone_elses(m, ask) then
    return 'forbidden'
  elseif action.status == 'proposed' and not action.claim_id then
    confirm(m, action, ask.answer)
  elseif not is_claimed(action) and action.status ~= 'confirmed' and action.status ~= 'done' then
    return 'ended'
  end
end

function VERBS.deny(m, action, ask)
  if is_someone_elses(m, ask) then
    return 'forbidden'
  elseif is_claimed(action) then
    return 'already_claimed'
  elseif action.is_question and (action.status == 'confirmed' or action.status == 'done') then
    return 'answered'
  elseif OPEN[action.status] then
    if ask.answer then
      set_answer(m, action, answer_of(m, action) .. ask.answer)
    end
    set_status(m, action, 'denied', ask.reason)
  end
end

function VERBS.reserve(m, action, ask)
  local reason = reason_to_refuse(m, action, ask.claim_id)
  if not reason then
    action.claim_id = ask.claim_id
    save(m)
  end
  return reason
end

-- Q5: the agent has read the answer.
function VERBS.close(m, action)
  if not action.is_question then
    return 'no_question'
  elseif action.status == 'confirmed' and not is_claimed(action) then
    set_status(m, action, 'done')
  elseif action.status ~= 'done' then
    return 'not_answered'
  end
end

function VERBS.adopt(m, action, ask)
  if ask.stored_status then
    adopt(m, action, ask.stored_status)
  end
  if ask.private and m.head.bytes <= settings.max_message_bytes then
    keep_private(m, ask.private)
    m.changed = true
  end
end

return {
  all_of = all_of,
  find = find,
  members_of = members_of,
  add = add,
  save = save,
  set_status = set_status,
  needed_until = needed_until,
  adopt = adopt,
  cancel_unclaimed = cancel_unclaimed,
  cancelled_ones = cancelled_ones,
  expire = expire,
  abandon = abandon,
  VERBS = VERBS,
  TIME_TO_RUN_MS = TIME_TO_RUN_MS,
  SLACK_MS = SLACK_MS,
}
