-- What a person says to a running message (I1 to I3).
-- include: call, each, message
--
-- An input is the InputPiece of live/write/job.py. Inputs have limits of their own and are not in
-- `head.bytes`, so that a viewer cannot use up the room that the agent needs.

local TAKEN = ''

local function emit_input(m, members, status, at)
  local head = m.head
  local state = head.state
  emit(m, '{"type":"input",' .. members .. ',"status":"' .. status .. '","text_offset":'
    .. digits(head.text_length), at)
  head.state = state -- An input does not show that the agent has begun.
  m.changed = true -- The turn log's copy brings the inputs back if Redis loses them.
end

local function store(m, input)
  redis.call('HSET', m.key, 'i:' .. input.id, input.is_taken and TAKEN or input.members)
end

local function add(m, input)
  local head = m.head
  head.inputs, head.input_bytes = (head.inputs or 0) + 1, (head.input_bytes or 0) + input.bytes
  if not input.is_taken then
    head.waiting_inputs = head.waiting_inputs or {}
    table.insert(head.waiting_inputs, input.id)
  end
  store(m, input)
  emit_input(m, input.members, input.is_taken and 'taken' or 'sent', input.at)
end

-- An id that does not wait changes nothing: it was taken before, or Redis has lost it.
local function take(m, id, at)
  local waiting = m.head.waiting_inputs or {}
  for place, waiting_id in ipairs(waiting) do
    if waiting_id == id then
      table.remove(waiting, place)
      m.head.waiting_inputs = waiting[1] and waiting or nil
      emit_input(m, redis.call('HGET', m.key, 'i:' .. id), 'taken', at)
      store(m, { id = id, is_taken = true })
      return
    end
  end
end

-- Gives nil for an id that the message does not have.
local function input_status(m, id)
  local stored = redis.call('HGET', m.key, 'i:' .. id)
  if stored == TAKEN then
    return 'taken'
  elseif stored then
    return TERMINAL[m.head.state] and 'missed' or 'sent'
  end
end

local function reason_to_refuse_input(head, input)
  if not head.steerable then
    return 'not_steerable'
  elseif TERMINAL[head.state] then
    return 'ended'
  elseif (head.inputs or 0) >= settings.max_inputs then
    return 'max_inputs'
  elseif (head.input_bytes or 0) + input.bytes > settings.max_input_bytes then
    return 'max_input_bytes'
  end
end

-- Gives the job's result. An input is no heartbeat: it says nothing of the agent.
local function send(m, input, user_id)
  local head = m.head
  if user_id and head.user_id and user_id ~= head.user_id then
    return { refused = 'forbidden' }
  end
  local status = input_status(m, input.id)
  local refused = not status and reason_to_refuse_input(head, input)
  if refused then
    return { refused = refused }
  elseif not status then
    add(m, input)
  end
  return { input_status = status or 'sent' }
end

-- I3: gives the inputs that wait, as JSON, or nil once the message has ended.
local function waiting_inputs(m)
  if TERMINAL[m.head.state] then
    return nil
  end
  local fields = {}
  for place, id in ipairs(m.head.waiting_inputs) do
    fields[place] = 'i:' .. id
  end
  local json = '[{' .. table.concat(redis.call('HMGET', m.key, unpack(fields)), '},{') .. '}]'
  spend(4 * #json) -- The reply has to escape it.
  return json
end

return { store = store, add = add, take = take, send = send, waiting_inputs = waiting_inputs }
