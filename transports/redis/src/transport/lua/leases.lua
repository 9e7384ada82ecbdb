-- A lease covers one fetch. Its id is never used again, so a holder is fenced by one look-up.
-- What is not settled yet is a list of spans. The messages of a `tracked` lease are in the backlog,
-- and their ids are stored beside it; those of any other are known only by the spans' bounds.

local backlog = require("backlog")
local store = require("store")

---@alias span [integer, integer, id, id] Items first to last, which are the ids (after, through].
---@alias lease {name: string, open: span[], tracked: boolean, deaths: table<id, integer>}

local call, take, take_number = redis.call, store.take, store.take_number

local leases = { UNCOUNTED = 2 ^ 30 } -- The last item of a span that only its holder has read.

---@param group group
---@param name string
local function extend(group, name)
  call("ZADD", group.key.ends, store.now + store.lease_time, name)
end

---@param group group
---@param name string
local function drop(group, name)
  call("HDEL", group.key.leases, name, name .. ":ids")
  call("ZREM", group.key.ends, name)
end

---@param group group
---@param name string
---@param span span
---@param ids id[]|nil
function leases.grant(group, name, span, ids)
  call("HSET", group.key.leases, name, cmsgpack.pack({ span }, ids ~= nil, {}))
  if ids then
    call("HSET", group.key.leases, name .. ":ids", table.concat(ids))
  end
  extend(group, name)
end

---@param group group
---@param name string
---@return lease|nil
local function load(group, name)
  local packed = call("HGET", group.key.leases, name)
  if not packed then
    return nil
  end
  local ok, open, tracked, deaths = pcall(cmsgpack.unpack, packed)
  local first = ok and type(open) == "table" and type(deaths) == "table" and open[1]
  store.expect(group, type(first) == "table" and type(first[4]) == "string", "leases")
  return { name = name, open = open, tracked = tracked, deaths = deaths }
end

---@param group group
---@return lease[]
function leases.all(group)
  local all = {}
  for index, name in ipairs(call("ZRANGE", group.key.ends, 0, -1)) do
    all[index] = load(group, name)
    store.expect(group, all[index], "leases")
  end
  return all
end

---@param list id[]
---@param packed string
---@param first integer
---@param last integer
local function append_ids(list, packed, first, last)
  local size, width = #list - first + 1, store.ID_SIZE
  for item = first, last do
    list[size + item] = string.sub(packed, (item - 1) * width + 1, item * width)
  end
end

---@param group group
---@param lease lease|nil
---@return string|nil packed The ids of a tracked lease.
local function ids_of(group, lease)
  if not (lease and lease.tracked) then
    return nil
  end
  local packed = call("HGET", group.key.leases, lease.name .. ":ids")
  store.expect(group, packed and #packed >= lease.open[#lease.open][2] * store.ID_SIZE, "leases")
  return packed
end

--- The first message that a tracked lease still holds.
---@param group group
---@param lease lease
---@return id
function leases.first_id(group, lease)
  local ids, item = {}, lease.open[1][1]
  append_ids(ids, ids_of(group, lease), item, item)
  return ids[1]
end

--- Takes items first to last out of a lease. Calls must come in rising order.
---@param open span[]
---@return fun(cut: span, visit: fun(first: integer, last: integer)) cut
---@return fun(): span[] rest
local function cutter(open)
  local kept, at = {}, 1
  local function cut(run, visit)
    while open[at] and open[at][1] <= run[2] do
      local span = open[at]
      if span[2] < run[1] then
        kept[#kept + 1] = span
      else
        if span[1] < run[1] then
          kept[#kept + 1] = { span[1], run[1] - 1, span[3], run[3] }
        end
        visit(math.max(span[1], run[1]), math.min(span[2], run[2]))
        if span[2] > run[2] then
          open[at] = { run[2] + 1, span[2], run[4], span[4] }
          return
        end
      end
      at = at + 1
    end
  end
  local function rest()
    for index = at, #open do
      kept[#kept + 1] = open[index][1] <= open[index][2] and open[index] or nil
    end
    return kept
  end
  return cut, rest
end

---@param group group
---@param ids id[]
---@param changes {attempt: integer, deaths: integer, wait: number}[]
local function give_back(group, ids, changes)
  local histories = backlog.histories(group, ids)
  for index, change in ipairs(changes) do
    local _, lapses, _, priority = backlog.unpack(histories[index])
    local due = change.wait > 0 and store.now + change.wait or 0
    histories[index] = cmsgpack.pack(change.attempt, lapses, change.deaths, priority, due)
  end
  backlog.owe(group, ids, histories)
  backlog.line_up(group, ids, histories)
end

--- Applies the report on one lease that the next arguments hold.
---@param group group
---@return string|nil lost The lease, if it has passed on.
function leases.take_report(group)
  local name, size, renews = take(), take_number(), take() == "1"
  local lease = load(group, name)
  local open = lease and lease.open or {}
  local packed_ids = ids_of(group, lease)
  if #open > 0 then
    open[#open][2] = math.min(open[#open][2], size)
  end

  local cut, rest = cutter(open)
  local finished, returned, changes, expired = {}, {}, {}, 0
  local outcome, run, change
  local function settle(first, last)
    if outcome == "back" then
      returned[#returned + 1], changes[#changes + 1] = run[4], change
    elseif packed_ids then
      append_ids(finished, packed_ids, first, last)
    end
    expired = expired + (outcome == "expired" and last - first + 1 or 0)
  end
  for _ = 1, take_number() do
    outcome, run = take(), { take_number(), take_number(), take(), take() }
    if outcome == "back" or outcome == "trial" then
      change = { attempt = take_number(), deaths = take_number(), wait = take_number() }
    end
    if outcome ~= "trial" then
      cut(run, settle)
    elseif lease then
      lease.deaths[run[4]] = change.deaths
    end
  end
  if not lease then
    return name
  end

  -- A script that fails is not rolled back, so the lease changes last.
  if #returned > 0 then
    give_back(group, returned, changes)
  end
  backlog.finish(group, finished)
  if expired > 0 then
    group.expired = group.expired + expired
    call("HSET", group.key.group, "expired", string.format("%d", group.expired))
  end
  open = rest()
  if #open == 0 then
    drop(group, name)
    return nil
  end
  call("HSET", group.key.leases, name, cmsgpack.pack(open, lease.tracked, lease.deaths))
  if renews then
    extend(group, name)
  end
  return nil
end

--- Returns the messages of the lease that ran out first, if one has.
---@param group group
---@return integer|nil returned
function leases.lapse_one(group)
  local name = call("ZRANGEBYSCORE", group.key.ends, "-inf", store.now, "LIMIT", 0, 1)[1]
  if not name then
    return nil
  end
  local lease, ids = load(group, name), {}
  store.expect(group, lease, "leases")
  local packed_ids = ids_of(group, lease)
  for _, span in ipairs(lease.open) do
    if packed_ids then
      append_ids(ids, packed_ids, span[1], span[2])
    else
      local after = span[3]
      while after do
        local part
        part, after = store.ordinary(after, span[4], store.STEP)
        for _, id in ipairs(part) do
          ids[#ids + 1] = id
        end
      end
    end
  end

  local histories = backlog.histories(group, ids)
  for index, id in ipairs(ids) do
    local attempt, lapses, deaths, priority = backlog.unpack(histories[index])
    histories[index] = cmsgpack.pack(attempt, lapses + 1, lease.deaths[id] or deaths, priority, 0)
  end
  backlog.owe(group, ids, histories)
  backlog.line_up(group, ids, histories)
  drop(group, name)
  return #ids
end

return leases
