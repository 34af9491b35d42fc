-- A job with `relay` has JSON for a conversation's live listeners, and perhaps a step to store.
-- include: call, keys, store, message, jobs/run
--
-- Such a step need not name its turn. The conversation then has a pointer to the open one, which
-- changes in the same call as the message: two nodes cannot each open a turn for one agent.
-- It is a message id and a phase: `open`, `started` once it has had agent_started, or `ended`.

local STRAGGLERS_MS = 2000

local function is_open(head, phase, step)
  if not head then
    return false
  elseif step == 'agent_started' then
    return phase == 'open' and not TERMINAL[head.state]
  end
  -- These senders never hear of a Stop. The rest of their turn must not become a new one.
  return step == 'agent_done' or head.state == 'cancelled' or not TERMINAL[head.state]
end

local function move_pointer(key, id, phase, step)
  if step ~= 'agent_done' then
    phase = step == 'agent_started' and 'started' or phase
    redis.call('SET', key, id .. ' ' .. phase, 'PX', digits(settings.idle_timeout + STRAGGLERS_MS))
  elseif phase == 'started' then
    redis.call('SET', key, id .. ' ended', 'PX', STRAGGLERS_MS)
  else
    redis.call('DEL', key)
  end
end

local function store_step(job, scope)
  local key, step = conversation_key(scope) .. ':turn', job.relay.step
  local id, phase = string.match(redis.call('GET', key) or '', '^(%S+) (%a+)$')
  local head = id and phase ~= 'ended' and load(id).head
  if job.relay.names_turn then
    -- It takes the pointer only from nobody, so that turns which overlap stay apart.
    if id ~= job.id or phase == 'ended' then
      local is_free = step == 'agent_started' and not (head and not TERMINAL[head.state])
      phase = is_free and 'open' or nil
    end
  elseif is_open(head, phase, step) then
    job.id = id
  elseif phase == 'ended' and step ~= 'agent_started' then
    return {}
  else
    phase = 'open'
  end
  local result = run(job)
  if phase and not result.refused then
    move_pointer(key, job.id, phase, step)
  end
  result.created = job.create and job.id ~= id or nil
  return result
end

local function run_relay(job)
  local m = address(job.id)
  local result = job.events_json and store_step(job, m.scope) or {}
  if not result.refused or result.refused == 'erased' then
    -- No message has this id, so only those who follow the whole conversation are handed it.
    m.id, m.head = 'msg_' .. m.scope, { cursor = job.relay.sender }
    broadcast(m, 'relay', job.relay.step_id or '-', job.relay.json)
  end
  return result
end

return { run_relay = run_relay }
