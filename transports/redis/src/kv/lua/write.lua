-- Runs one `write` operation. KEYS: the entry, and for a numbered write the space's counter.
-- Returns the time, then 1 and the number, or 0, the value found and the life it has left.

local condition, expected, sets, value, lifetime, channel, push = unpack(ARGV)
local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if condition ~= "any" then
  local found = redis.pcall("GET", KEYS[1])
  if type(found) == "table" then
    if not string.find(found.err, "WRONGTYPE", 1, true) then
      return found
    end
    found = "!leased 0000000000000000damaged" -- As damage.hpp has it.
  end
  if found ~= (condition == "equal" and expected) then
    return { now, 0, found, redis.call("PTTL", KEYS[1]) }
  end
end

if sets == "0" then
  redis.call("DEL", KEYS[1])
elseif lifetime == "0" then
  redis.call("SET", KEYS[1], value)
else
  redis.call("SET", KEYS[1], value, "PX", lifetime)
end

local number = 0
if KEYS[2] then
  -- The time alone keeps the numbers rising if the last is damaged.
  local last = tonumber(redis.call("MGET", KEYS[2])[1]) or 0
  number = math.max(last < 2 ^ 53 and last + 1 or 0, now * 1000)
  redis.call("SET", KEYS[2], string.format("%d", number))
end
if channel then
  redis.call("PUBLISH", channel, push)
end
return { now, 1, number }
