-- The messages that have state of their own in a group: they failed, wait, jump the queue or are
-- ordered. Each is in `owed` until it is finished, and is ready, waiting, leased or behind its key.
--
-- A history packs attempt, lapses, deaths, priority and due time; a message with none is on its
-- first attempt. `chain` maps a message to ">" and the next with its key, or to "=" and the key.

local store = require("store")

local call, call_with, sub = redis.call, store.call_with, string.sub
local RANKS = { [0] = "0", "-1", "-2", "-3", "-4", "-5", "-6", "-7", "-8", "-9" }

local backlog = { RANKS = RANKS }

---@param history string|false
---@return integer attempt, integer lapses, integer deaths, integer priority, number due
function backlog.unpack(history)
  if history then
    -- One that is damaged starts again. Values after these are a later release's.
    local ok, attempt, lapses, deaths, priority, due = pcall(cmsgpack.unpack, history)
    if
      ok
      and RANKS[priority]
      and type(attempt) == "number"
      and type(lapses) == "number"
      and type(deaths) == "number"
      and type(due) == "number"
      and attempt >= 1
    then
      return attempt, lapses, deaths, priority, due
    end
  end
  return 1, 0, 0, 0, 0
end

---@param group group
---@param ids id[]
---@return (string|false)[]
function backlog.histories(group, ids)
  return call("EXISTS", group.key.history) == 1 and call_with("HMGET", group.key.history, ids) or {}
end

---@param group group
---@param ids id[]
---@param histories (string|false)[]
function backlog.owe(group, ids, histories)
  local owed, written = {}, {}
  for index = 1, #ids do
    owed[2 * index - 1], owed[2 * index] = "0", ids[index]
    if histories[index] then
      written[#written + 1] = ids[index]
      written[#written + 1] = histories[index]
    end
  end
  call_with("ZADD", group.key.owed, owed)
  call_with("HSET", group.key.history, written)
end

--- Makes each message ready, or sets it waiting.
---@param group group
---@param ids id[]
---@param histories (string|false)[]
function backlog.line_up(group, ids, histories)
  local ready, waiting = {}, {}
  for index = 1, #ids do
    local _, _, _, priority, due = backlog.unpack(histories[index])
    local list = due > store.now and waiting or ready
    local size = #list
    list[size + 1], list[size + 2] = list == waiting and due or RANKS[priority], ids[index]
  end
  call_with("ZADD", group.key.ready, ready)
  call_with("ZADD", group.key.waiting, waiting)
  group.freed = group.freed or #ready > 0
end

--- Puts each message at the end of its key's chain, and lines up those that have none before them.
---@param group group
---@param ids id[] In stream order.
---@param histories (string|false)[]
---@param keys (string|false)[] Empty where order is not kept.
function backlog.chain(group, ids, histories, keys)
  local distinct, tails = {}, {}
  for _, key in ipairs(keys) do
    if key and tails[key] == nil then
      distinct[#distinct + 1], tails[key] = key, false
    end
  end
  for index, tail in ipairs(call_with("HMGET", group.key.tails, distinct)) do
    store.expect(group, not tail or #tail == store.ID_SIZE, "tails")
    tails[distinct[index]] = tail
  end

  local heads, head_histories, links, ends = {}, {}, {}, {}
  for index, id in ipairs(ids) do
    local key = keys[index]
    if key and tails[key] then
      local size = #links
      links[size + 1], links[size + 2] = tails[key], ">" .. id
    else
      local size = #heads
      heads[size + 1], head_histories[size + 1] = id, histories[index]
    end
    if key then
      tails[key] = id
    end
  end
  for index, key in ipairs(distinct) do
    local size = #links
    links[size + 1], links[size + 2] = tails[key], "=" .. key
    ends[2 * index - 1], ends[2 * index] = key, tails[key]
  end
  call_with("HSET", group.key.chain, links)
  call_with("HSET", group.key.tails, ends)
  backlog.line_up(group, heads, head_histories)
end

--- Forgets the messages, and lines up the next of each one's key.
---@param group group
---@param ids id[]
function backlog.finish(group, ids)
  if #ids == 0 then
    return
  end
  if call("EXISTS", group.key.chain) == 1 then
    local following, emptied = {}, {}
    for _, link in ipairs(call_with("HMGET", group.key.chain, ids)) do
      if link then
        local kind = sub(link, 1, 1)
        store.expect(group, kind == "=" or (kind == ">" and #link == store.ID_SIZE + 1), "chain")
        local list = kind == ">" and following or emptied
        list[#list + 1] = sub(link, 2)
      end
    end
    backlog.line_up(group, following, backlog.histories(group, following))
    call_with("HDEL", group.key.tails, emptied)
    call_with("HDEL", group.key.chain, ids)
  end
  if call("EXISTS", group.key.history) == 1 then
    call_with("HDEL", group.key.history, ids)
  end
  call_with("ZREM", group.key.owed, ids)
end

--- While anything is owed, something is ready, waiting or leased, unless its key was deleted.
---@param group group
function backlog.expect_way_on(group)
  local key = group.key
  local is_idle = not group.resort and call("EXISTS", key.ready, key.waiting, key.ends) == 0
  store.expect(group, not is_idle or call("EXISTS", key.owed) == 0, "owed")
end

--- Makes ready a bounded part of the messages whose wait is over.
---@param group group
---@return integer moved
function backlog.move_due(group)
  local ids = call("ZRANGEBYSCORE", group.key.waiting, "-inf", store.now, "LIMIT", 0, store.STEP)
  if #ids > 0 then
    call("ZREMRANGEBYRANK", group.key.waiting, 0, #ids - 1)
    backlog.line_up(group, ids, backlog.histories(group, ids))
  end
  return #ids
end

---@param group group
---@return integer|false milliseconds
function backlog.next_due(group)
  local due = call("ZRANGE", group.key.waiting, 0, 0, "WITHSCORES")[2]
  return due and math.max(0, math.min(math.ceil(due - store.now - 0.01), 2 ^ 42)) or false
end

return backlog
