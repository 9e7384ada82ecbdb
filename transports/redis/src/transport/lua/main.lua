-- The operations on a destination. layout.cpp gives the keys and the first arguments.

local backlog = require("backlog")
local clock = require("clock")
local fetch = require("fetch")
local groups = require("groups")
local leases = require("leases")
local repair = require("repair")
local retention = require("retention")
local status = require("status")
local store = require("store")

local call, take, take_number = redis.call, store.take, store.take_number

local operations = {} ---@type table<string, fun(): any>

operations.repair = repair

function operations.declare()
  groups.take(true)
  return 0
end

function operations.forget()
  local name = take()
  local position = store.positions()[name]
  if position and groups.is_durable(groups.roster(), name) then
    retention.note_finished(groups.open(name, position))
  end
  store.wake()
  local dropped = groups.drop(name)
  groups.drop_unused_channel()
  return dropped
end

--- Gives the leases lost, entries, their histories, `more`, the next wait and the safe count.
function operations.exchange()
  local group, lost = groups.take(false), {}
  for _ = 1, take_number() do
    lost[#lost + 1] = leases.take_report(group)
  end

  local mode, entries, histories, more, safe = take(), {}, {}, false, 0
  if mode ~= "none" then
    local credit = { lease = take(), messages = take_number(), bytes = take_number() }
    entries, histories, more = fetch.from_backlog(group, credit, mode)
  end
  if mode == "direct" then
    safe = store.safe_count(group.cursor)
    more = more or take_number() > safe
    fetch.place_reader(group, not more)
  end

  local unblocked = group.blocked and call("EXISTS", group.key.ends) == 0
  if unblocked or (group.freed and call("EXISTS", group.key.ready) == 1) then
    groups.set(group, "blocked", group.blocked and not unblocked)
    store.wake()
  end
  return { lost, entries, histories, more and 1 or 0, backlog.next_due(group), safe }
end

function operations.claim()
  return fetch.claim(take(), take())
end

--- Whether there is no stream, or only one that has long had neither entries nor groups.
---@param keep_for number
---@return integer unused
local function is_unused(keep_for)
  if call("EXISTS", store.stream) == 1 then
    local info = call("XLEN", store.stream) == 0
      and store.as_table(call("XINFO", "STREAM", store.stream))
    local sent_at = info and store.time_of(store.pad(info["last-generated-id"]))
    if not info or info.groups > 0 or sent_at + keep_for > store.now then
      return 0
    end
  end
  return 1
end

--- Deletes the keys beside a stream that is not in use. Gives whether that is so.
function operations.retire()
  local unused = is_unused(take_number())
  if unused == 1 then
    call("UNLINK", store.prefix .. "retention", store.prefix .. "special", store.prefix .. "sizes")
  end
  return unused
end

--- Gives the next wait, whether a fetch is worth it, the names of our groups, and the time.
function operations.maintain()
  local jump = clock.take_jump()
  local keep = take() == "1"
    and { time = take_number(), messages = take_number(), bytes = take_number() }
  local roster, positions, all, names = groups.roster(), store.positions(), {}, {}
  for name, abandoned_at in pairs(roster) do
    local is_temporary = not groups.is_durable(roster, name)
    if jump and is_temporary then
      abandoned_at = clock.renewed(tonumber(abandoned_at), jump)
      call("HSET", store.prefix .. "groups", name, abandoned_at)
    end
    if not positions[name] or (is_temporary and tonumber(abandoned_at) < store.now) then
      groups.drop(name)
      positions[name] = nil
    end
  end
  if groups.drop_unused_channel() then
    return { false, 0, {}, store.now }
  end
  positions[store.READER] = nil

  local work, soonest, has_work, freed = 0, math.huge, false, false
  for name, position in pairs(positions) do
    local group = groups.open(name, position)
    all[#all + 1] = group
    if group.ours then
      names[#names + 1] = name
      if jump then
        clock.realign(group, jump)
      end
      work = work + (work < store.STEP and backlog.move_due(group) or 0)
      while work < store.STEP do
        local returned = leases.lapse_one(group)
        if not returned then
          break
        end
        work = work + returned + 10
      end
      backlog.expect_way_on(group)
      local done = retention.finished_to(group)
      groups.set(group, "done", group.done and group.done > done and group.done or done)
      soonest = math.min(soonest, backlog.next_due(group) or soonest)
      freed = freed or group.freed
      has_work = has_work or group.lag ~= 0 or call("EXISTS", group.key.ready) == 1
    end
  end
  if freed then
    store.wake()
  end
  if work >= store.STEP or (keep and retention.step(all, roster, keep)) then
    soonest = 0
  end
  return { soonest < math.huge and soonest, has_work and 1 or 0, names, store.now }
end

--- Gives some entries from an id on, and the id of the last that is kept.
function operations.browse()
  local from = take()
  local count = math.min(store.STEP, store.safe_count(from))
  local last = call("XREVRANGE", store.stream, "+", "-", "COUNT", 1)[1]
  local entries = call("XRANGE", store.stream, from, "+", "COUNT", count)
  return { entries, last and last[1] or store.FIRST }
end

function operations.remove()
  local ids = {}
  for index = 1, take_number() do
    ids[index] = take()
  end
  store.delete(ids)
  -- Redis would go on counting a group's lag as if the entries ahead of it were still there.
  for name, position in pairs(store.positions()) do
    if position.cursor < ids[#ids] then
      call("XGROUP", "SETID", store.stream, name, position.cursor)
    end
  end
  return 0
end

--- Gives the number of entries and each durable group's figures, or nil if there is no stream.
function operations.inspect()
  if call("TYPE", store.stream).ok ~= "stream" then
    return false
  end
  local roster, figures = groups.roster(), {}
  for name, position in pairs(store.positions()) do
    if groups.is_durable(roster, name) then
      figures[#figures + 1] = status(groups.open(name, position))
    end
  end
  return { call("XLEN", store.stream), figures }
end

--- Counts a part of the ordinary messages in a range, and says where to go on.
function operations.count()
  local ids, last = store.ordinary(take(), take(), store.STEP)
  return { #ids, last or false }
end

return operations[store.operation]()
