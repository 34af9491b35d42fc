-- A paused message (C1 to C7). Redis decides each race, and Python takes the outcome to SQL.
-- include: call, message, actions
--
-- A pause is told by two options, so that the turn log keeps it with the message: `paused_by` names
-- the key, and `pause_over` says why no continuation may come. A pause that is not over is ready
-- once none of its actions is `proposed`.

-- The request that made a change takes it to SQL itself. After this long, any node does.
local SQL_DELAY_MS = 1000

-- The organisation is there because the message may have left Redis when its turn comes.
local function index_entry(m)
  return m.id .. m.head.org
end

-- The message stays in the shard's index `pauses` until SQL has it all, so a crash loses nothing.
local function note_for_sql(m)
  redis.call('ZADD', m.prefix .. 'pauses', 'NX', now + SQL_DELAY_MS, index_entry(m))
end

local function set_own_option(m, name, value)
  set_options(m, { json = { [name] = cjson.encode(value) }, held = { [name] = value } })
end

-- C7: gives true if there was a pause to end.
local function finish(m, why)
  if not m.head.paused_by or m.head.pause_over then
    return false
  end
  set_own_option(m, 'pause_over', why)
  actions.cancel_unclaimed(m, why == 'regenerated' and why or nil)
  return true
end

local function has_lapsed(action)
  local status = action.status
  return status == 'expired' or (status == 'cancelled' and action.reason ~= 'key_used')
end

-- Marks the actions that the pause waits for, and ends it if one of those has lapsed. Call it after
-- any change to the actions, before `commit`. It also notices what an earlier release did.
local function review(m)
  if not m.head.paused_by then
    return
  end
  for _, action in ipairs(actions.all_of(m)) do
    if action.awaited and has_lapsed(action) then
      finish(m, action.status)
    end
    local awaited = action.status == 'proposed' or nil
    if action.awaited ~= awaited then
      action.awaited, m.actions_changed = awaited, true
    end
  end
  if m.frames or m.changed then
    note_for_sql(m)
  end
end

-- Each confirmed action that would expire before `least` gets until `new_expiry`.
local function extend_confirmed(m, least, new_expiry)
  for _, action in ipairs(actions.all_of(m)) do
    if action.status == 'confirmed' and not action.claim_id and action.expires_at < least then
      action.expires_at = new_expiry
      actions.set_status(m, action, 'confirmed')
    end
  end
end

-- The message completes straight after this.
local function begin(m, checkpoint, key_name)
  actions.expire(m)
  count_unsettled(m, -1)
  set_own_option(m, 'paused_by', key_name)
  count_unsettled(m, 1)
  redis.call('HSET', m.key, 'checkpoint', checkpoint)
  local have_all_lapsed = true
  for _, action in ipairs(actions.all_of(m)) do
    action.idle_timeout = nil -- A5 ends here, since no process waits.
    have_all_lapsed = have_all_lapsed and has_lapsed(action)
  end
  actions.save(m)
  local needed = actions.needed_until(m)
  extend_confirmed(m, needed, needed)
  if m.head.replaced or have_all_lapsed then
    finish(m, m.head.replaced and 'regenerated' or 'expired')
  end
  review(m)
end

-- This is the job `pause`. `job.pause` is the PauseAsk of live/write/job.py.
local function tend(m, job)
  local head, ask = m.head, job.pause
  redis.call('ZADD', m.prefix .. 'pauses', 'XX', now + 2 * SQL_DELAY_MS, index_entry(m))
  local ended = false
  if head.paused_by then
    for _, action in ipairs(job.stored_statuses and actions.all_of(m) or {}) do
      if job.stored_statuses[action.id] then
        actions.adopt(m, action, job.stored_statuses[action.id])
      end
    end
    ended = ask.over and finish(m, ask.over)
    actions.expire(m)
    if ask.claimed then
      local run_by = now + actions.TIME_TO_RUN_MS
      extend_confirmed(m, run_by + actions.SLACK_MS / 2, run_by + actions.SLACK_MS)
    end
    review(m)
    commit(m)
  end
  local checkpoint = redis.call('HGET', m.key, 'checkpoint') or nil
  spend(#(checkpoint or ''))
  return { checkpoint = checkpoint, ended = ended, replaced = head.replaced }
end

return {
  begin = begin,
  review = review,
  finish = finish,
  note_for_sql = note_for_sql,
  tend = tend,
}
