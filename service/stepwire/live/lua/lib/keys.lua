-- The names of the keys of format 1. live/redis/keys.py makes the same names, to declare them.
-- include: call

-- The expiry of a message that is unsettled or not yet in the turn log. The sweeper removes it
-- long before; this only clears a Redis that no service uses any more.
local PINNED = '2592000000'

local function shard_prefix(shard)
  return 'sw1:{' .. digits(shard) .. '}:'
end

local prefixes = {}

local function prefix_of_scope(scope)
  local start = string.sub(scope, 1, 2)
  prefixes[start] = prefixes[start] or shard_prefix(tonumber(start, 16) % 64)
  return prefixes[start]
end

local function scope_of(id)
  return string.sub(id, 5, 28)
end

local function conversation_key(scope)
  return prefix_of_scope(scope) .. 'conversation:' .. scope
end

local function channel_of(scope)
  return prefix_of_scope(scope) .. scope .. settings.channel_suffix
end
