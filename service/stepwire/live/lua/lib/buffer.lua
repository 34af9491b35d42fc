-- A message's frames: how they are stamped, buffered and broadcast, and what the metrics hear.
-- include: call, each, keys

-- `Backend.run` declares these two first. They serve a whole group of shards.
local CHANGED_KEY, BUFFERED_KEY = KEYS[1], KEYS[2]

local tally = {} -- For the metrics: a count for each name.
local timings = {} -- For the metrics: a list of { name, milliseconds }.
local buffered = { events = 0, bytes = 0 } -- How much this call adds to unsettled messages.
local changed = {} -- For changes.lua: the time and the channel of each broadcast.
-- The time is rounded up, because Redis moves a member of a sorted set only if its score is new.
local CHANGED_AT = digits(now - now % 500 + 500)

local function count(name, amount)
  tally[name] = (tally[name] or 0) + (amount or 1)
end

local function count_buffered(events, bytes)
  buffered.events, buffered.bytes = buffered.events + events, buffered.bytes + bytes
end

-- Gives an event's frame and its cursor. `members` is its JSON without the closing brace.
local function stamp(members, id, number, at)
  local seq = digits(number)
  local cursor = seq .. '-' .. TAG
  return 'id: ' .. cursor .. '\ndata: ' .. members .. ',"message_id":"' .. id .. '","seq":' .. seq
    .. ',"cursor":"' .. cursor .. '","at":' .. (at or NOW) .. '}\n\n', cursor
end

local function cursor_of(frame)
  return string.match(frame, '^id: (%S+)')
end

-- The first line of a broadcast is its kind, the message, and the cursors before and after it.
local function publish(channel, kind, id, previous, cursor, body)
  local payload = kind .. ' ' .. id .. ' ' .. previous .. ' ' .. cursor .. '\n' .. body
  redis.call('SPUBLISH', channel, payload)
  local length = #changed
  if changed[length] ~= channel then
    changed[length + 1], changed[length + 2] = CHANGED_AT, channel
  end
end

-- Adds entries to a list, which gets its expiry if it is new.
local function push(key, entries)
  local length
  for first = 1, #entries, 1000 do -- Lua's stack takes only so many arguments.
    length = redis.call('RPUSH', key, unpack(entries, first, math.min(first + 999, #entries)))
  end
  if length == #entries then
    redis.call('PEXPIRE', key, PINNED)
  end
end

-- Adds frames of `size` bytes in all to a buffer, and drops the oldest that do not fit in it.
local function buffer(key, counters, frames, size)
  push(key, frames)
  local events, bytes = counters.buffer_events + #frames, counters.buffer_bytes + size
  while events > settings.buffer_events or bytes > settings.buffer_bytes do
    local oldest = redis.call('LPOP', key)
    if not oldest then -- A Redis that evicts keys has taken the buffer.
      events, bytes, counters.floor = 0, 0, ''
      break
    end
    events, bytes = events - 1, bytes - #oldest
    counters.floor = cursor_of(oldest)
    count('evictions')
    spend(EVENT_WORK / 4)
  end
  count_buffered(events - counters.buffer_events, bytes - counters.buffer_bytes)
  count('events', #frames)
  counters.buffer_events, counters.buffer_bytes = events, bytes
end

-- Empties a buffer, as these frames would if they were whole.
local function overrun_buffer(key, counters, frames)
  -- A full Redis refuses a script only at its first write, and it never refuses a removal.
  push(key, { frames[1] })
  redis.call('UNLINK', key)
  count_buffered(-counters.buffer_events, -counters.buffer_bytes)
  count('events', #frames)
  count('evictions', counters.buffer_events + #frames)
  counters.buffer_events, counters.buffer_bytes, counters.floor = 0, 0, counters.cursor
end

-- Gives the reply of a script that changes messages.
local function reply(results)
  -- This is only a figure for the metrics, so damage to it must not cost the jobs their results.
  if buffered.events ~= 0 or buffered.bytes ~= 0 then
    local events = redis.pcall('HINCRBY', BUFFERED_KEY, 'events', digits(buffered.events))
    local bytes = redis.pcall('HINCRBY', BUFFERED_KEY, 'bytes', digits(buffered.bytes))
    if events == 0 and bytes == 0 then
      redis.call('DEL', BUFFERED_KEY)
    end
  end
  for first = 1, #changed, 1000 do
    redis.pcall('ZADD', CHANGED_KEY, unpack(changed, first, math.min(first + 999, #changed)))
  end
  return cjson.encode({ results, tally, timings })
end
