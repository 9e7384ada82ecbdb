-- Drops finished messages, oldest first. Whole nodes of the stream go with XTRIM. The remainder,
-- and what lies behind a message that is still owed, go one by one.

local groups = require("groups")
local leases = require("leases")
local store = require("store")

local call, stream = redis.call, store.stream
local STATE, SPECIAL = store.prefix .. "retention", store.prefix .. "special"
local MOST_TRIMMED, MOST_BYTES = 20000, 64 * 2 ^ 20

local retention = {}

---@param left id
---@param right id|nil
---@return id
local function lower(left, right)
  return right and right < left and right or left
end

--- The last id that a group has done with, apart from what it owes in its backlog.
---@param group group
---@return id
local function floor_of(group)
  local floor = group.cursor
  for _, lease in ipairs(leases.all(group)) do
    floor = lease.tracked and floor or lower(floor, lease.open[1][3])
  end
  if group.pending > 0 then
    local oldest = store.pad(call("XPENDING", stream, group.name)[2])
    local before = call("XREVRANGE", stream, "(" .. oldest, "-", "COUNT", 1)[1]
    floor = lower(floor, before and store.pad(before[1]) or store.FIRST)
  end
  return floor
end

--- Remembers what a group that is about to be forgotten has finished.
---@param group group
function retention.note_finished(group)
  local owed = call("ZRANGE", group.key.owed, 0, 0)[1]
  local before_owed = owed and store.id_at(store.time_of(owed) - 1)
  call("HSET", STATE, "read_to", lower(floor_of(group), before_owed))
end

--- The mean size of an entry. Measuring walks the stream, so it is done only after a change.
---@param state table<string, string>
---@param length integer
---@param floor id
---@return number
local function mean_size(state, length, floor)
  if state.measured ~= length .. floor then
    state.mean = math.ceil(call("MEMORY", "USAGE", stream, "SAMPLES", 4096) / length)
    call("HSET", STATE, "measured", length .. floor, "mean", state.mean)
  end
  return tonumber(state.mean)
end

---@param below id
---@param most integer
---@return integer dropped
local function trim(below, most)
  local dropped = most > 0 and call("XTRIM", stream, "MINID", "~", below, "LIMIT", most) or 0
  if dropped > 0 and call("EXISTS", SPECIAL) == 1 then
    local first = call("XRANGE", stream, "-", "+", "COUNT", 1)[1]
    call("ZREMRANGEBYLEX", SPECIAL, "-", "(" .. (first and store.pad(first[1]) or below))
  end
  return dropped
end

--- Deletes the entries that no group owes among the next `most` up to `through`.
---@param all group[]
---@param state table<string, any>
---@param through id
---@param most integer
---@return integer examined
---@return integer spared
local function sweep(all, state, through, most)
  local ids, owed, doomed = {}, {}, {}
  for index, entry in ipairs(store.range(state.swept, through, most)) do
    ids[index] = store.pad(entry[1])
  end
  if #ids == 0 then
    return 0, 0
  end
  for _, group in ipairs(all) do
    for _, id in ipairs(call("ZRANGEBYLEX", group.key.owed, "[" .. ids[1], "[" .. ids[#ids])) do
      owed[id] = true
    end
  end
  for _, id in ipairs(ids) do
    doomed[#doomed + 1] = not owed[id] and id or nil
  end
  store.delete(doomed)
  call("HSET", STATE, "swept", ids[#ids], "spared", state.spared + #ids - #doomed)
  return #ids, #ids - #doomed
end

---@param all group[] Every consumer group of the stream.
---@param roster table<string, string>
---@param keep {time: number, messages: integer, bytes: integer}
---@return boolean more
function retention.step(all, roster, keep)
  local length = call("XLEN", stream)
  if length == 0 then
    return false
  end
  local state = store.as_table(call("HGETALL", STATE))
  local floor, pin, is_read, unfinished, owed = store.LAST, store.LAST, false, 0, 0
  for _, group in ipairs(all) do
    local owes = call("ZCARD", group.key.owed)
    floor, pin = lower(floor, floor_of(group)), lower(pin, call("ZRANGE", group.key.owed, 0, 0)[1])
    is_read = is_read or store.is_reply_channel or groups.is_durable(roster, group.name)
    unfinished, owed = math.max(unfinished, (group.lag or 0) + owes), owed + owes
  end
  floor = is_read and floor or lower(floor, state.read_to or store.FIRST)
  if floor == store.FIRST then
    return false
  end

  local read_from = state.read_from or store.FIRST
  if #store.range(store.FIRST, read_from, 1) > 0 then
    pin = store.FIRST
  end
  local mean = mean_size(state, length, floor)
  local excess = length - unfinished - math.min(keep.messages, math.floor(keep.bytes / mean))
  local old = lower(floor, store.id_at(math.floor(store.now - keep.time)))
  local most = math.min(MOST_TRIMMED, math.ceil(MOST_BYTES / mean))
  if trim(lower(old, pin), most) + trim(lower(floor, pin), math.min(most, excess)) > 0 then
    local left = call("XLEN", stream)
    if length - left >= most / 2 then
      return true
    end
    excess = excess - (length - left)
  end

  -- What a sweep spared is looked at again once most of it is finished.
  state.spared = tonumber(state.spared or 0)
  if not state.swept or state.spared > 2 * owed then
    state.swept, state.spared = read_from, 0
  end
  local page = math.min(store.STEP, math.ceil(most / 8), store.safe_count(state.swept))
  local through, count = old, page
  if excess > 0 then
    through, count = floor, math.min(page, excess)
  end
  local examined, spared = sweep(all, state, through, count)
  return examined == page or spared > 0
end

return retention
