-- Runs a batch of `count` operations, as transports/src/kv.cpp does.
-- KEYS: every counter's key. ARGV[1]: for each operation its amount and number of counters, then
-- each counter's limit and window. Returns each counter's sum and wait.

local pack, unpack_at, sub, floor = struct.pack, struct.unpack, string.sub, math.floor
local PAIR, NUMBER, BOUND = "<i8i8", "<i8", 2 ^ 53
local LEAST_SETBACK = 60000 -- A slot that is further ahead is from before the clock went back.

local clock = redis.call("TIME")
local now = clock[1] * 1000 + floor(clock[2] / 1000)
local stored = redis.call("MGET", unpack(KEYS))
-- A key that comes many times in a batch is written once.
local changed, windows = {}, {}

-- Returns the sum, and where the slots that still count begin.
local function read(value, window)
  if not value or #value % 16 ~= 8 then
    return 0, nil
  end
  local sum = unpack_at(NUMBER, value)
  for at = 9, #value, 16 do
    local time, amount = unpack_at(PAIR, value, at)
    if sum >= BOUND or sum <= -BOUND or time >= BOUND then
      break -- A damaged counter starts again.
    elseif time + window > now and time <= now + window + LEAST_SETBACK then
      return sum, at
    end
    sum = sum - amount
  end
  return 0, nil
end

local function wait_to_shed(excess, value, first, window)
  for at = first or 1, first and #value or 0, 16 do
    local time, amount = unpack_at(PAIR, value, at)
    excess = excess - amount
    if excess <= 0 then
      return time + window - now
    end
  end
  return window
end

local function with(amount, sum, value, first, window)
  if not first then
    return pack("<i8i8i8", amount, now, amount)
  end
  local last_time, last_amount = unpack_at(PAIR, value, #value - 15)
  local time = last_time > now and last_time or now
  local grain = floor((window + 63) / 64)
  if time - time % grain > last_time then
    return pack(NUMBER, sum + amount) .. sub(value, first) .. pack(PAIR, time, amount)
  elseif first == #value - 15 then
    return pack("<i8i8i8", sum + amount, time, last_amount + amount)
  end
  return pack(NUMBER, sum + amount)
    .. sub(value, first, -17)
    .. pack(PAIR, time, last_amount + amount)
end

local plan, at, done = ARGV[1], 1, 0
local answers, firsts, spans = {}, {}, {}
while at < #plan do
  local amount, counters
  amount, counters, at = unpack_at(PAIR, plan, at)
  local fits = true
  for index = done + 1, done + counters do
    local limit, window
    limit, window, at = unpack_at(PAIR, plan, at)
    local value = changed[KEYS[index]] or stored[index]
    local sum, first = read(value, window)
    local wait = 0
    if amount > 0 and sum + amount > limit then
      fits, wait = false, wait_to_shed(sum + amount - limit, value, first, window)
    end
    stored[index], firsts[index - done], spans[index - done] = value, first, window
    answers[2 * index - 1], answers[2 * index] = sum, wait
  end
  for index = done + 1, fits and done + counters or 0 do
    local key, sum, window = KEYS[index], answers[2 * index - 1], spans[index - done]
    local added = amount < -sum and -sum or amount
    if added ~= 0 then
      changed[key] = with(added, sum, stored[index], firsts[index - done], window)
      windows[key] = window
      answers[2 * index - 1] = sum + added
    end
  end
  done = done + counters
end

-- The value and its expiry are one command, so no key can be left without one.
local spelled = {}
for key, value in pairs(changed) do
  local window = windows[key]
  spelled[window] = spelled[window] or string.format("%d", window)
  redis.call("SET", key, value, "PX", spelled[window])
end
return answers
