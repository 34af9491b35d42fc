-- request: a list of jobs, for any number of messages.

local results = {}
for i, job in ipairs(request) do
  results[i] = run(job)
end
return reply(results)
