-- I4: what a new message does while another of its conversation is not terminal.
-- include: call, each, keys, store, message, actions, events
--
-- A conversation's messages share a shard, so the decision and the creation are one atomic step.

-- Gives at most `most` of the messages that are not terminal.
local function unfinished_siblings(m, most)
  local found = {}
  for _, id in ipairs(redis.call('SMEMBERS', conversation_key(m.scope) .. ':unsettled')) do
    -- A damaged message must not close its conversation for ever. The sweeper reports it.
    local is_readable, other = pcall(load, id)
    spend(EVENT_WORK)
    if is_readable and other.head and not TERMINAL[other.head.state] then
      found[#found + 1] = other
    end
    if #found >= most then
      break
    end
  end
  return found
end

local function has_unfinished_sibling(m)
  return #unfinished_siblings(m, 1) > 0
end

-- Gives the cancelled actions of each message that it stopped, for Python to store in SQL (A2).
local function interrupt_siblings(m)
  local interrupted = {}
  for _, other in ipairs(unfinished_siblings(m, math.huge)) do
    stop(other, '{"type":"cancelled","reason":"interrupted"')
    commit(other)
    interrupted[other.id] = actions.cancelled_ones(other)
  end
  return interrupted
end

return {
  has_unfinished_sibling = has_unfinished_sibling,
  interrupt_siblings = interrupt_siblings,
}
