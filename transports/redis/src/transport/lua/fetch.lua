-- Handing messages out. Ordinary ones never enter Lua: inside one transaction a script puts a
-- scratch consumer group at the group's cursor, the client reads through it, and a second script
-- leases the range that was read. So the real group moves only together with its lease.

local backlog = require("backlog")
local groups = require("groups")
local leases = require("leases")
local store = require("store")

---@alias credit {lease: string, messages: integer, bytes: integer}

local call, stream, pad = redis.call, store.stream, store.pad

local fetch = {}

local loaded = {} ---@type table<id, entry>

--- Gives a function that finds entries by id. It reads ahead for as long as that pays.
---@param group group
---@param job string The key that the ids come from.
---@return fun(id: id): entry|nil
local function loader(group, job)
  local ahead, hits = 1, 0
  return function(id)
    if not loaded[id] then
      store.expect(group, store.is_id(id), job)
      ahead = hits >= ahead and math.min(ahead * 2, 128, store.safe_count(id)) or 1
      hits = 0
      for _, entry in ipairs(call("XRANGE", stream, id, "+", "COUNT", ahead)) do
        loaded[pad(entry[1])] = entry
      end
    end
    hits = hits + 1
    return loaded[id]
  end
end

---@param group group
---@param special special
---@return string|false history False if the message is for another group.
local function first_history(group, special)
  return (special.only == "" or special.only == group.name)
    and cmsgpack.pack(1, 0, 0, special.priority, special.due)
end

--- Takes up special messages ahead of the cursor, so that a priority overtakes the backlog.
---@param group group
---@return boolean more
local function take_up_specials(group)
  local specials, ids, histories = store.specials(group.sorted, store.LAST, store.STEP), {}, {}
  if #specials == 0 then
    return false
  end
  for _, special in ipairs(specials) do
    local history = first_history(group, special)
    if history then
      ids[#ids + 1], histories[#histories + 1] = special.id, history
    end
  end
  groups.set(group, "ordered", false)
  backlog.owe(group, ids, histories)
  backlog.line_up(group, ids, histories)
  groups.set(group, "sorted", specials[#specials].id)
  return #specials == store.STEP
end

--- Moves the cursor, and gives each message that it passes state of its own.
---@param group group
---@param ordered boolean
---@param most integer
---@return boolean moved
local function take_up(group, ordered, most)
  most = math.min(most, store.safe_count(group.cursor))
  local read = call("XREADGROUP", "GROUP", group.name, "mailroom", "COUNT", most, "NOACK",
    "STREAMS", stream, ">")
  local entries = read and read[1][2] or {}
  if #entries == 0 then
    return false
  end
  local last = pad(entries[#entries][1])
  local _, specials = store.specials(group.cursor, last)
  local ids, histories, keys, count = {}, {}, {}, 0
  for _, entry in ipairs(entries) do
    local id = pad(entry[1])
    local history = specials[id] and id > group.sorted and first_history(group, specials[id])
    if history or not specials[id] then
      count = count + 1
      ids[count], histories[count], loaded[id] = id, history, entry
      keys[count] = ordered and store.key_of(entry)
    end
  end
  groups.set(group, "ordered", ordered)
  backlog.owe(group, ids, histories)
  backlog.chain(group, ids, histories, keys)
  groups.set(group, "sorted", last > group.sorted and last or group.sorted)
  group.cursor = last
  return true
end

--- Goes on with putting what is owed back in the order sent.
---@param group group
---@return boolean more
local function resort(group)
  if not group.resort then
    return false
  end
  local most = math.min(store.STEP, store.safe_count(group.resort))
  local ids = call("ZRANGEBYLEX", group.key.owed, "(" .. group.resort, "+", "LIMIT", 0, most)
  local keys, entry_of = {}, loader(group, "owed")
  for index, id in ipairs(ids) do
    local entry = entry_of(id)
    keys[index] = entry ~= nil and store.key_of(entry)
  end
  backlog.chain(group, ids, backlog.histories(group, ids), keys)
  groups.set(group, "resort", #ids == most and ids[#ids] or nil)
  return group.resort ~= nil
end

--- A step towards chains that hold all that may run next.
---@param group group
---@return boolean more
local function prepare_ordered(group)
  if not group.ordered then
    if group.cursor < group.sorted and take_up(group, false, store.STEP) then
      return true
    end
    call("UNLINK", group.key.ready, group.key.waiting, group.key.chain, group.key.tails)
    groups.set(group, "resort", store.FIRST)
    groups.set(group, "ordered", true)
    if resort(group) then
      return true
    end
  end
  -- Only the messages before a special one can tell whether its key is free.
  return #store.specials(group.cursor, store.LAST, 1) > 0
    and take_up(group, true, store.STEP)
    and #store.specials(group.cursor, store.LAST, 1) > 0
end

--- Leases ready messages.
---@param group group
---@param credit credit
---@return entry[] entries
---@return integer[] histories For each entry that has one: its item, attempt, lapses and deaths.
---@return boolean tried Whether any was ready, though it may have been removed since.
local function lease_ready(group, credit)
  local candidates = call("ZRANGE", group.key.ready, 0, math.min(credit.messages, store.STEP) - 1)
  local ids, entries, removed, bytes, entry_of = {}, {}, {}, credit.bytes, loader(group, "ready")
  for _, id in ipairs(candidates) do
    local entry = entry_of(id)
    if entry then
      local count, fields = #ids + 1, entry[2]
      ids[count], entries[count] = id, entry
      for index = 2, #fields, 2 do
        bytes = bytes - #fields[index]
      end
      if bytes <= 0 then
        break
      end
    else
      removed[#removed + 1] = id
    end
  end
  if #candidates == 0 then
    return entries, {}, false
  end

  local histories = {}
  if #ids > 0 then
    leases.grant(group, credit.lease, { 1, #ids, ids[1], ids[#ids] }, ids)
    for item, history in ipairs(backlog.histories(group, ids)) do
      if history then
        local size, attempt, lapses, deaths = #histories, backlog.unpack(history)
        histories[size + 1], histories[size + 2] = item, attempt
        histories[size + 3], histories[size + 4] = lapses, deaths
      end
    end
  end
  call("ZREMRANGEBYRANK", group.key.ready, 0, #ids + #removed - 1)
  backlog.finish(group, removed)
  return entries, histories, true
end

--- Leases what the backlog has ready.
---@param group group
---@param credit credit
---@param mode "ordered"|"unordered"|"direct" With "direct" the client reads fresh messages itself.
---@return entry[] entries
---@return integer[] histories
---@return boolean more Whether something stands before the entries after the cursor.
function fetch.from_backlog(group, credit, mode)
  local ordered = mode == "ordered"
  if ordered and not group.ordered then
    groups.set(group, "blocked", call("EXISTS", group.key.ends) == 1)
    if group.blocked then
      return {}, {}, false
    end
  end
  if resort(group) or (ordered and prepare_ordered or take_up_specials)(group) then
    return {}, {}, true
  end
  backlog.move_due(group)
  local moved = mode ~= "direct"
    and call("EXISTS", group.key.ready) == 0
    and take_up(group, ordered, math.min(math.max(credit.messages, 100), store.STEP))
  local entries, histories, tried = lease_ready(group, credit)
  return entries, histories, tried or moved
end

--- Makes the scratch group: at the cursor, or where it can read nothing.
---@param group group
---@param open boolean
function fetch.place_reader(group, open)
  call("XGROUP", "DESTROY", stream, store.READER)
  if open then
    call("XGROUP", "CREATE", stream, store.READER, group.cursor, "ENTRIESREAD", group.read)
  else
    call("XGROUP", "CREATE", stream, store.READER, store.LAST)
  end
end

--- Leases what the client has just read through the scratch group.
---@param name string
---@param lease string
---@return id[] specials Those of the entries read that go by way of the backlog.
function fetch.claim(name, lease)
  local positions, skipped = store.positions(), {}
  local reader = positions[store.READER]
  if not reader then
    return skipped
  end
  call("XGROUP", "DESTROY", stream, store.READER)
  if reader.cursor == store.LAST or reader.cursor == positions[name].cursor then
    return skipped
  end
  local group = groups.open(name, positions[name])
  groups.set(group, "ordered", false)
  leases.grant(group, lease, { 1, leases.UNCOUNTED, group.cursor, reader.cursor })
  call("XGROUP", "SETID", stream, name, reader.cursor, "ENTRIESREAD", reader.read)
  for index, special in ipairs((store.specials(group.cursor, reader.cursor))) do
    skipped[index] = special.id
  end
  return skipped
end

return fetch
