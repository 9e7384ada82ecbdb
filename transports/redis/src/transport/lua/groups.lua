-- Making, opening and dropping groups. A group's place in the stream is its consumer group's.

local store = require("store")

---@class group: position
---@field name string
---@field key table<string, string> The group's own keys, by their job.
---@field sorted id The special messages up to here are taken up.
---@field ordered boolean Every unfinished message up to the cursor is in its key's chain.
---@field resort id|nil The chains are being rebuilt, and are done up to here.
---@field blocked boolean An ordered listener waits for the leases of unordered ones to end.
---@field expired integer
---@field done id|false All up to here was finished, when upkeep last looked.
---@field ours boolean False for a consumer group that only other clients have used.
---@field freed boolean|nil This call made messages ready.

local call, stream = redis.call, store.stream
local ROSTER, RETENTION = store.prefix .. "groups", store.prefix .. "retention"

local groups = {}

--- The type of each of a group's keys, by its job.
groups.TYPES = {
  group = "hash",
  owed = "zset",
  history = "hash",
  ready = "zset",
  waiting = "zset",
  chain = "hash",
  tails = "hash",
  leases = "hash",
  ends = "zset",
}

---@param name string
---@return table<string, string>
function groups.keys_of(name)
  local key = {}
  for job in pairs(groups.TYPES) do
    key[job] = store.prefix .. job .. ":" .. name
  end
  return key
end

---@param name string
---@param position position
---@return group
function groups.open(name, position)
  local group, key = position, groups.keys_of(name)
  local kept =
    call("HMGET", key.group, "sorted", "ordered", "resort", "blocked", "expired", "done")
  group.name, group.key = name, key
  group.sorted, group.ordered = kept[1] or group.cursor, kept[2] == "1"
  group.resort, group.blocked = kept[3] or nil, kept[4] == "1"
  group.expired, group.ours = tonumber(kept[5]) or 0, kept[1] and true
  group.done = store.is_id(kept[6]) and kept[6]
  store.expect(group, store.is_id(group.sorted) and store.is_id(kept[3] or store.FIRST), "group")
  return group
end

--- Sets a field and stores it. False or nil removes it.
---@param group group
---@param field string
---@param value string|boolean|nil
function groups.set(group, field, value)
  if (group[field] or false) == (value or false) then
    return
  end
  group[field] = value
  if value then
    call("HSET", group.key.group, field, value == true and "1" or value)
  else
    call("HDEL", group.key.group, field)
  end
end

--- Our groups, each with the time when it is abandoned, or "0" if it is durable.
---@return table<string, string>
function groups.roster()
  return store.as_table(call("HGETALL", ROSTER))
end

---@param roster table<string, string>
---@param name string
---@return boolean
function groups.is_durable(roster, name)
  return name ~= store.READER and (tonumber(roster[name]) or 0) == 0
end

---@param name string
---@return integer dropped
function groups.drop(name)
  for _, key in pairs(groups.keys_of(name)) do
    call("UNLINK", key)
  end
  call("HDEL", ROSTER, name)
  return call("EXISTS", stream) == 1 and call("XGROUP", "DESTROY", stream, name) or 0
end

--- A reply channel goes with its group.
---@return boolean gone
function groups.drop_unused_channel()
  if not store.is_reply_channel or call("EXISTS", ROSTER) == 1 then
    return false
  end
  call("UNLINK", stream, RETENTION, store.prefix .. "special", store.prefix .. "sizes")
  return true
end

--- Notes where durable groups have started, since what lies before that no group has read.
---@param start id
---@param others table<string, position>
local function note_start(start, others)
  local roster, read_from = groups.roster(), start
  for name in pairs(others) do
    if groups.is_durable(roster, name) then
      local known = call("HGET", RETENTION, "read_from") or store.FIRST
      read_from = known < start and known or start
      break
    end
  end
  call("HSET", RETENTION, "read_from", read_from)
  call("HDEL", RETENTION, "swept", "spared", "read_to")
end

---@param name string
---@param from number
local function create(name, from)
  groups.drop(name) -- What is left of it, if only the stream was deleted.
  call("XGROUP", "CREATE", stream, name, "0", "MKSTREAM")
  if from > 0 then
    local info = store.as_table(call("XINFO", "STREAM", stream))
    local start = store.id_at(from - 1)
    if start < store.pad(info["last-generated-id"]) then
      call("XGROUP", "SETID", stream, name, start)
    else
      call("XGROUP", "SETID", stream, name, "$", "ENTRIESREAD", info["entries-added"])
    end
  end
end

--- Opens the group that the next arguments describe, and makes it if it is missing.
---@param renews boolean Whether a temporary group gets another lease of life.
---@return group
function groups.take(renews)
  local name, from, temporary = store.take(), store.take_number(), store.take() == "1"
  local positions = store.positions()
  local position = positions[name]
  if not position then
    create(name, from)
    position = store.positions()[name]
    if not temporary then
      note_start(position.cursor, positions)
    end
  end
  local group = groups.open(name, position)
  if not group.ours then
    call("HSET", group.key.group, "sorted", group.sorted, "done", group.cursor)
  end
  if not group.ours or (renews and temporary) then
    call("HSET", ROSTER, name, temporary and math.ceil(store.now + store.lease_time) or 0)
  end
  return group
end

return groups
