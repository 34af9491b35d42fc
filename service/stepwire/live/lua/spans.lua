-- Spans that wait for the rest of their trace (O3). `request.op` names one of OPS.
--
-- A trace is one hash:
--   head     the table that `open` gives, as MessagePack
--   SPAN_ID  the span, as JSON
-- A shard lists when each trace is next looked at, and by organisation, which ones wait.

local function open(scope)
  local prefix = prefix_of_scope(scope)
  local t = { scope = scope, prefix = prefix, key = prefix .. 'trace:' .. scope }
  local head = redis.call('HGET', t.key, 'head')
  t.head, t.due = head and cmsgpack.unpack(head) or nil, prefix .. 'traces:due'
  return t
end

local function waiting_key(t, org)
  return t.prefix .. 'traces:waiting:' .. org
end

local function write_head(t)
  redis.call('HSET', t.key, 'head', cmsgpack.pack(t.head))
end

local function save(t, milliseconds)
  write_head(t)
  redis.call('PEXPIRE', t.key, milliseconds)
end

-- A trace with no GenAI span so far is kept only in case one follows, and never crowds one out.
local function has_room(t, given)
  local waiting = waiting_key(t, request.org)
  redis.call('ZREMRANGEBYSCORE', waiting, '-inf', NOW)
  return redis.call('ZCARD', waiting) < request.max_traces / (given.genai and 1 or 2)
end

local function add_spans(t, spans)
  local head, rejected = t.head, 0
  for _, span in ipairs(spans) do
    local limit = request.max_spans / (span.plain and 2 or 1)
    if redis.call('HLEN', t.key) <= limit or redis.call('HEXISTS', t.key, span.id) == 1 then
      local fits = head.bytes + #span.json <= settings.max_message_bytes
      local json = fits and span.json or span.bare or span.json
      head.bytes = head.bytes + #json
      redis.call('HSET', t.key, span.id, json)
    elseif not span.plain then
      rejected = rejected + 1
    end
  end
  return rejected
end

local OPS = {}

-- request: { org, key_name, grace, patience, max_traces, max_spans,
--   traces: { scope, id, genai, user_id, conversation_id, spans: { id, json, bare, plain } } }
function OPS.add()
  local result = { rejected = 0, full = false }
  for _, given in ipairs(request.traces) do
    local t = open(given.scope)
    if not t.head and not has_room(t, given) then
      result.full = result.full or given.genai
    elseif not (t.head and t.head.erased) then
      t.head = t.head
        or { org = request.org, key_name = request.key_name, id = given.id, version = 0, bytes = 0 }
      local head = t.head
      head.genai = head.genai or given.genai
      head.user_id = head.user_id or given.user_id
      head.conversation_id = head.conversation_id or given.conversation_id
      head.version, head.heard_at, head.since = head.version + 1, now, head.since or now
      result.rejected = result.rejected + add_spans(t, given.spans)
      -- One that is accepted must outlast an outage of the turn log.
      local keep = head.genai and tonumber(PINNED) or request.patience
      save(t, digits(keep))
      redis.call('ZADD', waiting_key(t, head.org), now + keep, t.scope)
      redis.call('PEXPIRE', waiting_key(t, head.org), PINNED)
      -- While a node works on it, `finish` sees the new version.
      if head.genai and (head.leased_until or 0) <= now then
        redis.call('ZADD', t.due, 'LT', now + request.grace, t.scope)
      end
    end
  end
  return cjson.encode(result)
end

-- request: { shards, limit, lease }. Gives a list of { scope, facts, fields }.
function OPS.take()
  local taken, bytes = {}, 0
  for _, shard in ipairs(request.shards) do
    local due = shard_prefix(shard) .. 'traces:due'
    local left = request.limit - #taken
    for _, scope in ipairs(redis.call('ZRANGE', due, '-inf', NOW, 'BYSCORE', 'LIMIT', 0, left)) do
      local t = open(scope)
      redis.call('ZREM', due, scope)
      if t.head and not t.head.erased then
        t.head.leased_until = now + request.lease
        write_head(t)
        redis.call('ZADD', due, t.head.leased_until, scope)
        t.head.now, bytes = now, bytes + t.head.bytes
        taken[#taken + 1] = { scope, cjson.encode(t.head), redis.call('HGETALL', t.key) }
      end
      if #taken == request.limit or bytes > settings.max_message_bytes then
        return taken
      end
    end
  end
  return taken
end

-- request: { scope, version, grace, and either again_in, or keep, messages and skeletons by id }
function OPS.finish()
  local t = open(request.scope)
  local head = t.head
  if not head or head.erased then
    return
  end
  head.leased_until, head.messages = nil, request.messages or head.messages
  if head.version ~= request.version or request.again_in then
    local delay = head.version == request.version and request.again_in or request.grace
    redis.call('ZADD', t.due, now + delay, t.scope)
    return write_head(t)
  end
  head.bytes, head.since, head.user_id, head.conversation_id = 0, nil, nil, nil
  for id, json in pairs(request.skeletons) do
    head.bytes = head.bytes + #json
    redis.call('HSET', t.key, id, json)
  end
  save(t, digits(request.keep))
  redis.call('ZREM', t.due, t.scope)
  redis.call('ZREM', waiting_key(t, head.org), t.scope)
end

-- P4. The head stays for a while, so that the rest of the trace is not stored either.
-- request: { scopes, org, keep, user_id, conversation_id }
function OPS.erase()
  for _, scope in ipairs(request.scopes) do
    local t = open(scope)
    local head = t.head
    local function matches(name)
      return not request[name] or head[name] == request[name]
    end
    if head and head.org == request.org and matches('user_id') and matches('conversation_id') then
      redis.call('UNLINK', t.key)
      redis.call('ZREM', t.due, scope)
      redis.call('ZREM', waiting_key(t, head.org), scope)
      t.head = { erased = true }
      save(t, digits(request.keep))
    end
  end
end

return OPS[request.op]()
