-- Drops finished messages, oldest first. Whole nodes of the stream go with XTRIM. The remainder,
-- and what lies behind a message that is still owed, go one by one.

local groups = require("groups")
local leases = require("leases")
local store = require("store")

local call, stream = redis.call, store.stream
local STATE, SPECIAL = store.prefix .. "retention", store.prefix .. "special"
local MOST_TRIMMED, MOST_BYTES, SHORT_STREAM = 20000, 64 * 2 ^ 20, 2 ^ 20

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

--- An id up to which the group has finished everything.
---@param group group
---@return id
function retention.finished_to(group)
  local owed = call("ZRANGE", group.key.owed, 0, 0)[1]
  store.expect(group, not owed or store.is_id(owed), "owed")
  return lower(floor_of(group), owed and store.id_at(store.time_of(owed) - 1))
end

--- Remembers what a group that is about to be forgotten has finished.
---@param group group
function retention.note_finished(group)
  call("HSET", STATE, "read_to", retention.finished_to(group))
end

---@param entry entry
---@return integer
local function size_of(entry)
  local size = 0
  for _, part in ipairs(entry[2]) do
    size = size + #part
  end
  return size
end

--- How many of the newest entries of a short stream fit in some bytes.
---@param bytes number
---@return integer
local function newest_within(bytes)
  local entries = call("XREVRANGE", stream, "+", "-")
  for index, entry in ipairs(entries) do
    bytes = bytes - size_of(entry)
    if bytes < 0 then
      return index - 1
    end
  end
  return #entries
end

--- How many of the entries after an id make up some bytes, as far as one step reads.
---@param after id
---@param bytes number
---@return integer
local function oldest_worth(after, bytes)
  local count = 0
  bytes = math.min(bytes, MOST_BYTES / 2)
  repeat
    local entries = store.range(after, store.LAST, math.min(count + 1, 128))
    for _, entry in ipairs(entries) do
      count, bytes, after = count + 1, bytes - size_of(entry), store.pad(entry[1])
      if bytes <= 0 then
        return count
      end
    end
  until #entries == 0 or count >= store.STEP
  return count
end

--- How many finished entries the size limit has room for, and their mean size.
---
--- Redis tells only the stream's memory. That is a fair guide to a long stream of like entries. In
--- a short one it is mostly groups, spare room and deleted entries, so that each drop would raise
--- the mean and call for another; and among unlike entries no mean tells what the oldest weigh.
---@param length integer
---@param finished integer
---@param after id Where dropping begins.
---@param bytes number
---@return integer room
---@return number mean
local function weigh(length, finished, after, bytes)
  local memory = call("MEMORY", "USAGE", stream, "SAMPLES", 4096)
  local mean = math.ceil(memory / length)
  local room = math.floor(bytes / mean)
  if room >= finished or bytes == 0 then
    return room, mean
  elseif memory <= SHORT_STREAM and length <= store.STEP then
    return newest_within(bytes), mean
  end
  local first = store.pad(call("XRANGE", stream, "-", "+", "COUNT", 1)[1][1])
  if store.largest_since(first) > 8 * mean then
    room = math.max(room, finished - oldest_worth(after, (finished - room) * mean))
  end
  return room, mean
end

--- What is stored of the last step, less any value that is damaged.
---@return table<string, any>
local function load_state()
  local state = store.as_table(call("HGETALL", STATE))
  for _, field in ipairs({ "read_from", "read_to", "swept" }) do
    state[field] = store.is_id(state[field]) and state[field] or nil
  end
  for _, field in ipairs({ "room", "mean", "spared" }) do
    state[field] = tonumber(state[field])
  end
  return state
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
  local state = load_state()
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
  -- What a sweep spared is looked at again once most of it is finished.
  if not (state.swept and state.spared) or state.spared > 2 * owed then
    state.swept, state.spared = read_from, 0
  end
  -- Weighing walks the stream, so it is done only after a change.
  local finished, shape = length - unfinished, table.concat({ length, floor, keep.bytes }, " ")
  if state.weighed ~= shape or not (state.room and state.mean) then
    state.room, state.mean = weigh(length, finished, state.swept, keep.bytes)
    call("HSET", STATE, "weighed", shape, "room", state.room, "mean", state.mean)
  end
  local excess = finished - math.min(keep.messages, state.room)
  -- Where only the oldest were weighed, more may be over the limit.
  local may_be_over = finished > state.room and state.room > keep.bytes / state.mean
  local old = lower(floor, store.id_at(math.floor(store.now - keep.time)))
  local most = math.min(MOST_TRIMMED, math.ceil(MOST_BYTES / state.mean))
  local dropped = trim(lower(old, pin), most)
  dropped = dropped + trim(lower(floor, pin), math.min(most, excess - dropped))
  if dropped >= most / 2 then
    return true
  end
  excess = excess - dropped

  local page = math.min(store.STEP, math.ceil(most / 8), store.safe_count(state.swept))
  local through, count = old, page
  if excess > 0 then
    through, count = floor, math.min(page, excess)
  end
  local examined, spared = sweep(all, state, through, count)
  return examined == page or spared > 0 or (may_be_over and dropped + examined > 0)
end

return retention
