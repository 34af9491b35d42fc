-- When a message, or one of its actions, has waited too long (W5, A4, A5, N4).
-- include: call

-- A5: `heard_at` is the last time that the author was heard, unless `others_heard_at` equals it.
-- So the author's envelopes, which are nearly all, have only `heard_at` to change.
local function author_heard_at(head)
  return head.others_heard_at == head.heard_at and head.author_heard_at or head.heard_at
end

-- W5: the message's silence ends. Only a sign of its author keeps the actions alive too (A5).
local function end_silence(head, is_author, at)
  at = at or now
  if is_author or not head.action_idle_timeout then
    head.author_heard_at, head.others_heard_at = nil, nil
  else
    head.author_heard_at, head.others_heard_at = author_heard_at(head), at
  end
  head.heard_at = at
end

-- N4: an agent whose link has closed gets this long to show that it lives.
local COMEBACK_MS = 3800
-- What arrives this soon after the close may have been sent before it.
local STRAGGLER_MS = 500

-- Gives the time at which a silence is too long. `grace_from` is the end of the last outage.
local function end_of_patience(head, heard_at, idle_timeout, grace_from)
  local grace = grace_from and grace_from + math.min(idle_timeout, settings.grace) or 0
  local patience = math.max(heard_at + idle_timeout, grace)
  local gone = head.gone
  local gone_at = gone and (head.author or gone.producer) == gone.producer and gone.at
  -- The agent may have closed its link because of the outage.
  local met_outage = gone_at and grace_from and grace_from + STRAGGLER_MS > gone_at
  if gone_at and not met_outage and heard_at <= gone_at + STRAGGLER_MS then
    return math.min(patience, gone_at + COMEBACK_MS)
  end
  return patience
end

-- A5: gives the time at which an action with this timeout is abandoned.
local function end_of_authors_patience(head, idle_timeout, grace_from)
  if head.links and head.links[head.author] then
    return math.huge
  end
  return end_of_patience(head, author_heard_at(head), idle_timeout, grace_from)
end

local function end_of_life(head)
  return head.created_at + (head.max_duration or settings.max_duration)
end

-- Gives the time at which the sweeper must next look. A heartbeat only makes that later, so it
-- need not reschedule.
local function deadline(head, grace_from)
  local due = head.action_expires_at or math.huge
  if head.action_idle_timeout then
    due = math.min(due, end_of_authors_patience(head, head.action_idle_timeout, grace_from))
  end
  if head.state ~= 'accepted' and head.state ~= 'running' then
    return due
  end
  if not head.waits_for_person and not head.links then
    local idle_timeout = head.idle_timeout or settings.idle_timeout
    due = math.min(due, end_of_patience(head, head.heard_at, idle_timeout, grace_from))
  end
  return math.min(due, end_of_life(head), head.completes_at or due)
end
