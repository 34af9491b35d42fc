-- Every job but `append`, by its `op`.
-- include: each, message, actions, pauses, events, inputs
-- include: jobs/introduce, jobs/early_stops, jobs/busy

local JOBS = { pause = pauses.tend }

-- No producer has this name, since NUL is never stored (W8).
local NOBODY = '\0'

local function is_of_pause(m)
  return (m.head.paused_by or m.head.resumes) and true
end

-- This is no heartbeat: a page that retries its request must not keep a dead agent's message alive.
function JOBS.open(m, job)
  if busy_rule(m, job) == 'reject' and busy.has_unfinished_sibling(m) then
    return { refused = 'busy' }
  end
  local interrupted = busy_rule(m, job) == 'interrupt' and busy.interrupt_siblings(m) or nil
  introduce(m, job)
  commit(m)
  local is_creator = job.producer and job.producer == m.head.creator
  local created = (m.is_new and not m.head.lost) or is_creator or false
  return { created = created, replaces = m.replaces, interrupted = interrupted }
end

function JOBS.cancel(m, job)
  if m.is_new then
    if job.by_viewer and not m.head.lost then
      early_stops.begin(m)
    end
    create(m, job)
  end
  if TERMINAL[m.head.state] then
    pauses.finish(m, 'cancelled')
    actions.cancel_unclaimed(m)
    pauses.review(m)
  else
    stop(m, '{"type":"cancelled"')
  end
  commit(m)
  return { cancelled = actions.cancelled_ones(m), of_pause = is_of_pause(m) }
end

-- A7: a newer message of `job.user_id` regenerates this one, which goes on without its actions.
function JOBS.replace(m, job)
  local held = m.is_new and job.create.options.held or m.head
  if held.user_id ~= job.user_id then
    return {}
  elseif m.is_new then
    create(m, job)
  end
  m.head.replaced = true
  pauses.finish(m, 'regenerated')
  actions.cancel_unclaimed(m, 'regenerated')
  if is_of_pause(m) then
    pauses.note_for_sql(m)
  end
  commit(m)
  return { cancelled = actions.cancelled_ones(m), of_pause = is_of_pause(m) }
end

-- C3, C5: creates a continuation. With a producer, whose claim SQL has, it gets that author.
function JOBS.resume(m, job)
  local head = m.head
  if m.is_new or not job.producer then
    introduce(m, job)
  end
  if head.state == 'accepted' then
    head.author = job.producer or head.author or NOBODY
    if job.producer then
      head.lost = nil -- It had no events to lose.
      end_silence(head, true)
    end
  end
  commit(m)
  return { state = head.state }
end

function JOBS.action(m, job)
  local ask = job.action
  local action = actions.find(m, ask.id)
  if not action then
    return { refused = 'no_action' }
  end
  actions.expire(m)
  pauses.review(m)
  local why_not = actions.VERBS[ask.verb](m, action, ask)
  pauses.review(m)
  commit(m)
  local json = actions.members_of(m, action) .. '}'
  spend(#json)
  local of_pause = m.head.paused_by and true
  return { why_not = why_not, action = json, claim_id = action.claim_id, of_pause = of_pause }
end

function JOBS.input(m, job)
  if m.is_new then
    create(m, job)
  end
  local result = inputs.send(m, job.input, job.user_id)
  commit(m)
  return result
end

function JOBS.touch()
  return {}
end

return JOBS
