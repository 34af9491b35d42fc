-- request: a list of jobs, for any number of messages. `true` stands for the next plain row.

local results = {}
for i, job in ipairs(request) do
  results[i] = job == true and run_next_row() or job.relay and run_relay(job) or run(job)
end
return reply(results)
