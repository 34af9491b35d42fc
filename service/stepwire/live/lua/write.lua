-- Runs jobs, for any number of messages. live/write/job.py says what a job and a result hold.
-- request: a list. Each item is a job, or the message id of the next row.
-- ARGV[4]: the rows of delta_rows.lua, one after another, each after its channel
-- ARGV[5] and on: what the jobs have set apart, which is their events and their long strings
-- include: call, each, buffer, delta_rows, jobs/run, jobs/relay

local FIRST_APART = 5

local function run_item(item)
  if type(item) == 'string' then
    return run_row(item)
  elseif sent_back[item.id] then
    return NOT_PLAIN
  end
  spend(EVENT_WORK)
  if item.events_at then
    item.events_at = FIRST_APART + item.events_at
    item.events_json = ARGV[item.events_at]
  end
  local saved = item.restore
  if saved then
    saved.snapshot = ARGV[FIRST_APART + saved.snapshot]
    saved.private = ARGV[FIRST_APART + saved.private]
  end
  return item.relay and relay.run_relay(item) or run(item)
end

return reply(each(request, run_item))
