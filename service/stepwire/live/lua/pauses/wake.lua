-- C4: tells the claims that wait, on every node, that an organisation has a new continuation.
-- include: call, keys, buffer

local topic = request.topic

publish(channel_of(topic), 'ready', 'msg_' .. topic, '-', '-', '')
