-- Does what write.lua does, for a call that has only rows. Redis defines a script's functions anew
-- for each call, which for write.lua takes as long as several rows do.
-- ARGV[4]: the rows of delta_rows.lua, one after another, each after its channel
-- include: call, each, buffer, delta_rows

local message_ids = request

return reply(each(message_ids, run_row))
