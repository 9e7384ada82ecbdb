-- Keeps leases and waits right when the server's clock jumps. clock_watch.hpp says how.

local backlog = require("backlog")
local store = require("store")

local call = redis.call

local clock = {}

---@param group group
---@param expected number
---@param setback number
local function move_waits(group, expected, setback)
  local from, to = expected - setback / 2, expected + setback / 2 - 1
  repeat
    local ids = call("ZRANGEBYSCORE", group.key.waiting, from, to, "LIMIT", 0, store.STEP)
    local histories = backlog.histories(group, ids)
    for index = 1, #ids do
      local attempt, lapses, deaths, priority, due = backlog.unpack(histories[index])
      histories[index] = cmsgpack.pack(attempt, lapses, deaths, priority, due - setback)
    end
    store.call_with("ZREM", group.key.waiting, ids)
    backlog.owe(group, ids, histories)
    backlog.line_up(group, ids, histories)
  until #ids < store.STEP
end

--- Takes the time that the client expects, or 0, and the jumps that it would pass over.
---@return {expected: number, setback: number}|false
function clock.take_jump()
  local expected, tolerance = store.take_number(), store.take_number()
  local least_setback, behind = store.take_number(), expected - store.now
  return expected > 0
    and math.abs(behind) > tolerance
    and { expected = expected, setback = behind > least_setback and behind or 0 }
end

--- When a lease ends after the jump.
---@param ends number
---@param jump {expected: number, setback: number}
---@return number
function clock.renewed(ends, jump)
  local moved = ends >= jump.expected - jump.setback / 2 and ends - jump.setback or ends
  return math.max(moved, store.now + store.lease_time)
end

---@param group group
---@param jump {expected: number, setback: number}
function clock.realign(group, jump)
  local ends = call("ZRANGE", group.key.ends, 0, -1, "WITHSCORES")
  for index = 1, #ends, 2 do
    call("ZADD", group.key.ends, clock.renewed(tonumber(ends[index + 1]), jump), ends[index])
  end
  if jump.setback > 0 then
    move_waits(group, jump.expected, jump.setback)
  end
end

return clock
