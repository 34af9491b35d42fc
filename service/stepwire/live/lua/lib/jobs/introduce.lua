-- What a producer's job brings beside its events: the message itself, options, and a key's name.
-- include: call, store, message, events, inputs, own_stops, jobs/early_stops

local RANK_OF_PART = { latecomer = 1, helper = 2, author = 3 }

-- P6: gives the part that the job's key has in the message, or nil if that key began it.
local function part_of(m, job)
  return m.head.other_keys and m.head.other_keys[job.key_name]
end

-- P6: records a key other than the first. Its part is never lowered.
local function note_key(m, job, part)
  local head = m.head
  local rank = RANK_OF_PART[part_of(m, job)] or 0
  if job.key_name ~= head.key_name and RANK_OF_PART[part] > rank then
    head.other_keys = head.other_keys or {}
    head.other_keys[job.key_name], m.changed = part, true
  end
end

-- Stores and announces the message that `job.create` describes, and gives its options.
local function create(m, job)
  -- A turn that is made of spans began before it came.
  m.head.created_at = m.head.created_at or (job.created_at and math.min(job.created_at, now))
  local options = insert(m, job.create.options)
  local announced = '{"created_at":' .. digits(m.head.created_at) .. options .. '}'
  broadcast(m, 'new', m.newest_before or '-', announced)
  for _, input in ipairs(job.create.inputs or {}) do
    inputs.add(m, input)
  end
  return options
end

-- A7: Python cancels the actions of the message that this one replaces, since that one may have
-- left Redis. Both options count, and either may come later than the other.
-- A continuation that is tried again replaces nothing: the same pause goes on (C6).
local function note_replaced(m, given, options)
  if (given.json.regenerates or given.json.user_id) and not m.head.resumes then
    local replaced = string.match(option(options, 'regenerates'), ':"(msg_%x+)"$')
    m.replaces = replaced and { id = replaced, user_id = m.head.user_id }
  end
end

local function introduce(m, job)
  local head = m.head
  local had_user = head.user_id
  if head.early_stop then
    early_stops.make_turn(m)
  end
  if m.is_new then
    note_replaced(m, job.create.options, create(m, job))
  elseif job.options then
    note_replaced(m, job.options, set_options(m, job.options))
  end
  head.key_name = head.key_name or job.key_name
  note_key(m, job, TERMINAL[head.state] and 'latecomer' or 'helper')
  local got_user = head.user_id and not had_user
  if got_user and not TERMINAL[head.state] and own_stops.has(m.id, head.user_id) then
    stop(m, '{"type":"cancelled"')
  end
end

-- I4: gives `reject` or `interrupt` if the job creates a message with that rule. One that exists,
-- or that Redis had and lost, was let in before, so a retry is never busy and interrupts nothing.
local function busy_rule(m, job)
  local rule = m.is_new and not m.head.lost and job.create.options.held.if_busy
  return rule ~= 'parallel' and rule or nil
end
