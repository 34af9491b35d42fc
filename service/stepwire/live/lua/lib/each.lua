-- Going through a list so that one bad item fails alone, and no call holds Redis for long.
-- live/redis/slices.py is the Python side.

-- Work is counted in bytes that were copied, because a script's clock may stand still.
local work_left = 1500000
-- Handling one event takes about as long as copying this many bytes.
local EVENT_WORK = 2000

local function spend(work)
  work_left = work_left - work
end

local function text_of(problem)
  return type(problem) == 'table' and problem.err or tostring(problem)
end

-- With these words Redis refuses to work at all, so the whole call fails and not just one item.
local function is_refusal(problem)
  local refusals = {
    'OOM ', 'MISCONF', 'READONLY', 'NOREPLICAS', 'MASTERDOWN', 'CLUSTERDOWN', 'TRYAGAIN', 'NOPERM',
    'ACL failure', 'user executing the script', 'cluster is down', 'non local key',
    'undeclared key',
  }
  for _, words in ipairs(refusals) do
    if string.find(text_of(problem), words, 1, true) then
      return true
    end
  end
  return false
end

-- Redis hides Lua's debug library, but `error` can name the line at each level of the stack.
local function with_traceback(problem)
  if is_refusal(problem) then
    return problem
  end
  local lines = { text_of(problem) }
  for level = 3, 20 do
    local _, place = pcall(error, '', level)
    lines[#lines + 1] = string.match(place, 'user_script:%d+')
  end
  return table.concat(lines, '\n  at ')
end

-- Gives `work(item)` for each item, in order. An item whose work raises gets { 'failed', why }.
-- Once the call's work is spent the list ends early, and the caller sends the rest again.
local function each(items, work)
  local results = {}
  local function go_on()
    for i = #results + 1, #items do
      if work_left <= 0 then
        return
      end
      results[i] = work(items[i]) or false
    end
  end
  while true do
    local finished, problem = xpcall(go_on, with_traceback)
    if finished then
      return results
    elseif is_refusal(problem) then
      error(problem, 0)
    end
    results[#results + 1] = { 'failed', problem }
  end
end
