-- Puts a terminal message back from the turn log. Viewers notice nothing: its cursor is the same.
-- include: call, message, actions, pauses, inputs

local function restore(m, saved)
  m.head = new_head(saved.org, saved.head)
  m.head.floor = m.head.cursor
  insert(m, saved.options)
  gather(m, 'journal', saved.snapshot)
  keep_private(m, saved.private)
  for _, input in ipairs(saved.inputs) do
    inputs.store(m, input)
  end
  for _, given in ipairs(saved.actions) do
    actions.add(m, given)
  end
  if m.actions then
    actions.save(m)
  end
  m.changed = nil
  pauses.review(m)
  for i, given in ipairs(saved.actions) do
    if given.stored_status then
      actions.adopt(m, m.actions[i], given.stored_status)
    end
  end
  pauses.review(m)
  m.linger_for = m.head.settled and settings.linger
  commit(m)
end

return { restore = restore }
