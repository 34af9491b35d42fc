-- N2: passes an agent's update to the node that has its link.
-- include: call, keys, buffer

local link = request.link

publish(channel_of(link), 'update', 'msg_' .. link, '-', '-', request.update)
return reply({})
