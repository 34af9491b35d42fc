-- request: a list of jobs, for any number of messages.

local results = {}
for i, job in ipairs(request) do
  results[i] = job.plain and append_plain(job) or job.relay and run_relay(job) or run(job)
end
return reply(results)
