-- Finds entries on a shelf and, if they are still as the caller saw them, changes the shelf.
-- ARGV[1] is the plan, and the values to put follow it.
-- Returns what it found (fields and values in turn); or 1 once changed, 0 with nothing to change, -1 if full.
local plan = cjson.decode(ARGV[1])
local shelf = prefix .. plan.shelf
local expiry, index, labels, bytes = shelf .. ':until', shelf .. ':index', shelf .. ':labels', shelf .. ':bytes'
local OVERHEAD = 200

local found, seen = {}, {}
local function find(field)
  if seen[field] then return end
  seen[field] = true
  local keep_until = redis.call('ZSCORE', expiry, field)
  if keep_until and (keep_until == 'inf' or tonumber(keep_until) > tonumber(plan.now)) then
    local value = redis.call('HGET', shelf, field)
    if plan.first_lines then value = string.sub(value, 1, string.find(value, '\n', 1, true) - 1) end
    found[#found + 1] = field
    found[#found + 1] = value
  end
end
for _, field in ipairs(plan.fields) do find(field) end
for _, range in ipairs(plan.ranges) do
  for _, member in ipairs(redis.call('ZRANGEBYLEX', index, range[1], range[2])) do
    find(string.sub(member, string.find(member, ' ', 1, true) + 1))
  end
end
if not plan.seen or plan.seen ~= redis.sha1hex(table.concat(found, '\0')) then return found end
if #plan.puts == 0 then return 0 end

local used = tonumber(redis.call('GET', bytes) or 0)
local function size_of(field)
  local length = redis.call('HSTRLEN', shelf, field)
  return length > 0 and length + #field + OVERHEAD or 0
end
local function file(field, command, names)
  for name in string.gmatch(names or '', '%S+') do
    if command == 'ZADD' then redis.call('ZADD', index, 0, name .. ' ' .. field)
    else redis.call('ZREM', index, name .. ' ' .. field) end
  end
end
local function drop(field)
  used = used - size_of(field)
  file(field, 'ZREM', redis.call('HGET', labels, field))
  redis.call('HDEL', shelf, field)
  redis.call('HDEL', labels, field)
  redis.call('ZREM', expiry, field)
end

for _, field in ipairs(redis.call('ZRANGEBYSCORE', expiry, '-inf', plan.now, 'LIMIT', 0, 32 + 2 * #plan.puts)) do
  drop(field)
end
local growth = 0
for n, put in ipairs(plan.puts) do
  growth = growth - size_of(put[1]) + (#ARGV[n + 1] > 0 and #ARGV[n + 1] + #put[1] + OVERHEAD or 0)
end
while plan.room > 0 and growth > 0 and used + growth > plan.room do
  local soonest = redis.call('ZRANGEBYSCORE', expiry, '-inf', '(inf', 'WITHSCORES', 'LIMIT', 0, 1)
  if soonest[1] then
    drop(soonest[1])
    redis.call('ZADD', shelf .. ':gave-way', 'GT', soonest[2], 'until')
  elseif plan.is_optional then
    redis.call('SET', bytes, used)
    return -1
  else
    break
  end
end

-- A full Redis refuses a script only at its first write, and only if that takes memory. So nothing is half done.
for n, put in ipairs(plan.puts) do
  local field, keep_until, names, value = put[1], put[2], put[3], ARGV[n + 1]
  if #value == 0 then
    drop(field)
  else
    used = used - size_of(field) + #value + #field + OVERHEAD
    redis.call('HSET', shelf, field, value)
    redis.call('ZADD', expiry, keep_until, field)
    local earlier = #names > 0 and redis.call('HGET', labels, field)
    if #names > 0 and earlier ~= names then
      file(field, 'ZREM', earlier)
      file(field, 'ZADD', names)
      redis.call('HSET', labels, field, names)
    end
  end
end
redis.call('SET', bytes, used)
redis.call('INCR', shelf .. ':changes')
return 1
