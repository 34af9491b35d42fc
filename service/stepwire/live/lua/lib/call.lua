-- What every script call has: the settings, the request, a tag and the clock.
--
-- Python validates and serialises. A script joins those pieces and never parses one, since cjson
-- would damage big numbers and empty arrays. A script has no rollback, so whatever can refuse does
-- so before the first write.

local settings = cjson.decode(ARGV[1])
local request = cjson.decode(ARGV[2])
local TAG = ARGV[3] -- It is new with each call, so a cursor names a history (R2).

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function digits(number)
  return string.format('%d', number)
end

local NOW = digits(now)

-- Redis defines a script's functions anew for each call, which takes longer than a job does. So the
-- table that `define` gives is made only when a name in it is first used. See redis/scripts.py.
local function on_demand(define)
  return setmetatable({}, {
    __index = function(library, name)
      local defined = define()
      setmetatable(library, { __index = defined })
      return defined[name]
    end,
  })
end
