-- W8: a trailing high surrogate is held back until the next delta shows whether it has its pair.
-- include: message

local REPLACEMENT = '\239\191\189' -- U+FFFD

-- Gives a delta's JSON, bytes and length after the half that was `held`, and the half to hold next.
local function join(held, event)
  local json, bytes, length = event.json, event.bytes, event.length
  if held and event.low then
    return held .. event.low .. json, bytes + 4, length + 1, event.high
  elseif held and bytes == 0 and not event.high then
    return json, bytes, length, held
  elseif held or event.low then
    return REPLACEMENT .. json, bytes + 3, length + 1, event.high
  end
  return json, bytes, length, event.high
end

-- Holds `half` for a step's field, or nothing if it is nil. Gives the half that was held before.
local function swap(head, field, step_id, half)
  local all, name = head.step_halves or {}, field .. ' ' .. step_id
  local held = all[name]
  all[name] = half
  head.step_halves = next(all) and all or nil
  return held
end

-- The half that a step's field ends in will get no pair.
local function replace_half(m, field, step_id, at)
  if swap(m.head, field, step_id) then
    emit(m, '{"type":"step_delta","id":' .. cjson.encode(step_id) .. ',"field":"' .. field
      .. '","delta":"' .. REPLACEMENT .. '"', at)
  end
end

-- A field gets no more deltas once its step has ended, or an event has given it a whole value.
local function replace_in_step(m, event, status)
  for _, streamed in ipairs({ 'input', 'output', 'text' }) do
    if status ~= 'running' or (event.sizes and event.sizes[streamed]) then
      replace_half(m, streamed, event.id, event.at)
    end
  end
end

-- The message ends.
local function replace_all(m, at)
  local head = m.head
  for _, kind in ipairs({ 'reasoning', 'text' }) do
    if head[kind .. '_half'] then
      head[kind .. '_half'] = nil
      add_delta(m, { type = kind, at = at }, REPLACEMENT, 3, 1)
    end
  end
  while head.step_halves do
    local field, step_id = string.match(next(head.step_halves), '^(%a+) (.*)$')
    replace_half(m, field, step_id, at)
  end
end

return {
  join = join,
  swap = swap,
  replace_in_step = replace_in_step,
  replace_all = replace_all,
}
