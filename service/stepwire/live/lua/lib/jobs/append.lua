-- Taking an envelope: who may write (W9), what was seen before (W3), and what fits.
-- include: call, each, store, buffer, deadlines, message, actions, events, inputs
-- include: jobs/introduce, jobs/sizes, jobs/busy, jobs/late

-- W2: Lua copies and hashes a frame several times over, so frames of more than this are not made.
local BULKY_BYTES = 1024 * 1024
local AUTHORED = { text = true, reasoning = true, text_reset = true, action = true }

local function ending_of(event)
  return TERMINAL[event.type] and event or event.ending
end

local function is_authors_work(event)
  local ending = ending_of(event)
  return AUTHORED[event.type] or (ending and ending.type ~= 'cancelled')
end

local function receipt(m)
  return {
    state = m.head.state,
    seq = m.head.seq,
    next_index = m.next_index,
    inputs = m.head.waiting_inputs and inputs.waiting_inputs(m),
    compact = m.head.stale_bytes and sizes.due_for_compaction(m),
    interrupted = m.interrupted,
    replaces = m.replaces,
    cancelled = m.has_cancels_for_sql and actions.cancelled_ones(m),
  }
end

local function is_superseded(head, job, events, first)
  if not head.author or head.author == (job.producer or '') then
    return false
  end
  if first == 1 and events[1] and events[1].type == 'text_reset' then
    return false
  end
  for i = first, #events do
    if is_authors_work(events[i]) then
      return true
    end
  end
end

-- Gives `running` or `ended` for a step as the events before this one leave it, or nil for no step.
local function phase_of_step(m, id, seen)
  local field = 's:' .. id
  local stored = not seen[field] and stored_step(m, id)
  if stored then
    seen[field] = string.match(stored, '^running') or 'ended'
  end
  return seen[field]
end

local function check_step(m, event, seen)
  local phase = phase_of_step(m, event.id, seen)
  seen['s:' .. event.id] = phase ~= 'ended' and event.status == 'running' and 'running' or 'ended'
  if phase then
    return
  end
  seen.steps = (seen.steps or m.head.steps or 0) + 1
  if not event.name then
    return 'unnamed_step'
  elseif seen.steps > settings.max_steps and not event.ending then
    return 'max_steps'
  end
end

-- Gives what the delta adds to the message, and why it is refused if it is.
local function check_step_delta(m, event, seen)
  local phase = phase_of_step(m, event.id, seen)
  if phase ~= 'running' then
    event.step_has_ended = true
    return 0, not phase and 'unknown_step' or nil
  end
  local growth, size = sizes.weigh_step_delta(m, event)
  return growth, size > settings.max_text_bytes and 'max_text_bytes' or nil
end

local function check_action(m, event, seen)
  local earlier = seen['a:' .. event.id] or actions.find(m, event.id)
  if earlier then
    return earlier.digest ~= event.digest and 'args_changed' or nil
  end
  seen['a:' .. event.id], seen.actions = event, (seen.actions or #actions.all_of(m)) + 1
  return seen.actions > settings.max_actions and 'max_actions' or nil
end

-- Gives nil if the events can all be stored, and else the refusal. An ending can always be stored.
local function check(m, events, first)
  local head, seen = m.head, nil
  local text, reasoning, other = head.text_bytes, head.reasoning_bytes or 0, head.bytes
  for i = first, #events do
    local event, refused = events[i], nil
    local kind, growth = event.type, event.bytes
    if event.checkpoint and not head.has_actions and not (seen and seen.actions) then
      refused = 'nothing_to_wait_for'
    elseif TERMINAL[kind] then
      return
    elseif kind == 'text' then
      text = text + event.bytes
    elseif kind == 'reasoning' then
      reasoning = reasoning + event.bytes
    elseif kind == 'step_delta' then
      seen = seen or {}
      growth, refused = check_step_delta(m, event, seen)
      other = other + growth
    else
      growth, seen = growth + #(event.private or ''), seen or {}
      if event.sizes or kind == 'text_reset' then
        growth = sizes.weigh(m, event, growth)
      end
      other = other + growth
      if kind == 'text_reset' then
        text = 0
      elseif kind == 'step' then
        refused = check_step(m, event, seen)
      elseif kind == 'action' then
        refused = check_action(m, event, seen)
      end
    end
    local is_too_large = growth > 0 and text + reasoning + other > settings.max_message_bytes
      or event.stale and sizes.is_too_stale(head)
    local streamed = kind == 'text' and text or kind == 'reasoning' and reasoning or 0
    if streamed > settings.max_text_bytes then
      refused = 'max_text_bytes'
    elseif is_too_large and not event.ending then
      refused = 'max_message_bytes'
    end
    if refused then
      return { refused = refused, event = i - 1, compact = sizes.due_for_compaction(m) }
    end
  end
end

local function take(m, event, job)
  local head = m.head
  if TERMINAL[head.state] then
    return late.take(m, event, job)
  end
  if is_authors_work(event) then
    note_key(m, job, 'author')
  end
  local producer = job.producer or ''
  if AUTHORED[event.type] and head.author ~= producer then
    if head.author then
      event.takeover = true
      head.has_deposed = true
      redis.call('HSET', m.key, 'p:' .. head.author, '-1')
    end
    head.author = producer
    end_silence(head, true)
  end
  if event.private then
    keep_private(m, event.private)
  end
  apply(m, event, job)
  if event.stale then
    sizes.discount(m, event)
  end
end

-- W3: of an envelope that stays early, an ending that needs nothing before it is still taken.
local function ending_across_gap(events)
  for _, event in ipairs(events) do
    local ending = ending_of(event)
    if ending then
      return (ending.type ~= 'completed' or ending.has_text) and ending or nil
    end
  end
end

-- Puts back the strings that `set_apart` of job.py took out. Gives how many bytes viewers get.
local function put_back(event, events_at)
  local shown = event.ending and put_back(event.ending, events_at) or 0
  for name, place in pairs(event.apart or {}) do
    event[name] = ARGV[events_at + place]
    shown = shown + (name == 'private' and 0 or #event[name])
  end
  return shown
end

local function events_of(m, job)
  local events = cjson.decode(job.events_json)
  spend(#job.events_json + #events * EVENT_WORK)
  if job.long_bytes then
    local shown = 0
    for _, event in ipairs(events) do
      shown = shown + put_back(event, job.events_at)
    end
    m.is_bulky = shown > math.max(BULKY_BYTES, settings.buffer_bytes)
    spend(job.long_bytes)
  end
  return events
end

local function append(m, job)
  local head, events = m.head, events_of(m, job)
  local sent = #events
  local deposed = m.next_index == -1
    or (head.has_deposed and not job.producer and redis.call('HEXISTS', m.key, 'p:') == 1)
  if deposed then
    return { refused = 'superseded' }
  end
  local expected = m.next_index or 0
  local index = job.index or expected
  local first = math.max(expected - index, 0) + 1
  local is_open = not TERMINAL[head.state]
  local early = is_open and index > expected
  if is_open and is_superseded(head, job, events, first) then
    return { refused = 'superseded' }
  end
  local refusal = is_open and not early and check(m, events, first)
  if refusal then
    return refusal
  elseif busy_rule(m, job) == 'reject' and busy.has_unfinished_sibling(m) then
    return { refused = 'busy' }
  end
  local ending = early and job.last_try and not job.resends and ending_across_gap(events)
  if early and not ending and busy_rule(m, job) then
    return { refused = 'gap', next_index = expected } -- I4: what is refused interrupts nothing.
  end

  m.interrupted = busy_rule(m, job) == 'interrupt' and busy.interrupt_siblings(m) or nil
  introduce(m, job)
  end_silence(head, head.author == (job.producer or ''))
  if early then
    if not ending then
      commit(m)
      return { refused = 'gap', next_index = expected }
    end
    count('gapped', #events - 1)
    events, first = { ending }, 1
  elseif first > 1 and events[1] then
    count('duplicate', math.min(first - 1, #events))
  end
  if head.cancel_unheard then
    head.cancel_unheard = nil
    count('cancels_heard')
  end
  for i = first, #events do
    take(m, events[i], job)
  end
  if m.sizes then
    sizes.store(m)
  end
  m.next_index = job.producer and math.max(expected, index + sent)
  if job.producer and m.next_index > expected then
    save_later(m, 'p:' .. job.producer, digits(m.next_index))
  end
  commit(m)
  return receipt(m)
end
