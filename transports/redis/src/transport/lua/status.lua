-- A group's figures. Ranges whose size Redis cannot tell are left for the client to have counted.

local backlog = require("backlog")
local leases = require("leases")
local store = require("store")

local call = redis.call
local MOST_SPECIALS = 10000

---@param after id
---@param through id
---@return id|nil
local function first_ordinary(after, through)
  for _ = 1, 16 do
    local ids, last = store.ordinary(after, through, 1)
    if ids[1] or not last then
      return ids[1]
    end
    after = last
  end
  return nil
end

--- Name, ready, in flight, waiting, oldest, expired, then the ranges to add to the first two.
---@param group group
---@return table
return function(group)
  local oldest = store.now
  local function note(id)
    oldest = store.is_id(id) and math.min(oldest, store.time_of(id)) or oldest
  end

  local waiting = call("ZCOUNT", group.key.waiting, string.format("(%.3f", store.now), "+inf")
  local ready, in_flight = call("ZCARD", group.key.owed) - waiting, group.pending
  local unread, leased = {}, {}
  for _, lease in ipairs(leases.all(group)) do
    for _, span in ipairs(lease.open) do
      if span[2] == leases.UNCOUNTED then
        leased[#leased + 1] = { span[3], span[4] }
      else
        in_flight = in_flight + span[2] - span[1] + 1
        ready = ready - (lease.tracked and span[2] - span[1] + 1 or 0)
      end
    end
    local first = lease.open[1]
    note(lease.tracked and leases.first_id(group, lease) or first_ordinary(first[3], first[4]))
  end

  local function specials_after(id)
    return call("ZLEXCOUNT", store.prefix .. "special", "(" .. id .. "~", "+")
  end
  if group.lag then
    ready = ready + math.min(group.lag, call("XLEN", store.stream)) - specials_after(group.cursor)
  else
    unread[1] = { group.cursor, store.LAST }
  end
  ready = ready + specials_after(group.sorted)
  for _, special in ipairs((store.specials(group.sorted, store.LAST, MOST_SPECIALS))) do
    if special.only ~= "" and special.only ~= group.name then
      ready = ready - 1
    elseif special.due > store.now then
      ready, waiting = ready - 1, waiting + 1
    else
      note(special.id)
    end
  end

  note(first_ordinary(group.cursor, store.LAST))
  note(call("ZRANGEBYSCORE", group.key.waiting, "-inf", store.now, "LIMIT", 0, 1)[1])
  for _, rank in pairs(backlog.RANKS) do
    note(call("ZRANGEBYSCORE", group.key.ready, rank, rank, "LIMIT", 0, 1)[1])
  end
  local age = math.floor(store.now - oldest)
  return { group.name, math.max(ready, 0), in_flight, waiting, age, group.expired, unread, leased }
end
