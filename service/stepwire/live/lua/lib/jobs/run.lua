-- Doing one job to one message. live/write/job.py has the contract.
-- include: store, message, jobs/append, jobs/others, jobs/restoring

local function run(job)
  local m = load(job.id, job.producer)
  if not m.head and job.restore then
    restoring.restore(m, job.restore)
    m = load(job.id, job.producer)
  elseif not m.head and job.create then
    m.head, m.is_new = new_head(job.org, job.create.head), true
  elseif not m.head then
    return { refused = 'absent' }
  end
  if m.head.org ~= job.org then
    return { refused = 'not_found' }
  elseif m.head.erased then
    return { refused = 'erased' }
  end
  return (job.op == 'append' and append or others[job.op])(m, job)
end
