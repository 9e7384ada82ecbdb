-- One destination: its stream, the indexes beside it, and the arguments of this call.

---@alias id string An entry's id, padded with zeros so that text order is stream order.
---@alias entry [string, string[]] As XRANGE gives it.
---@alias special {id: id, priority: integer, due: number, only: string}
---@alias position {cursor: id, read: integer, lag: integer|false, pending: integer}

local call, find, sub, rep = redis.call, string.find, string.sub, string.rep

local store = {
  stream = KEYS[1],
  prefix = KEYS[2],
  FIRST = "00000000000000000000-00000000000000000000",
  LAST = "18446744073709551615-18446744073709551615",
  ID_SIZE = 41,
  STEP = 1000, -- Entries that one call sorts, moves or drops.
  READER = "mailroom/reader", -- No group of a user's can have this name.
}
local MOST_READ, MOST_BYTES, MOST_ARGUMENTS = 4096, 32 * 2 ^ 20, 4000

local taken = 0

---@return string
function store.take()
  taken = taken + 1
  return ARGV[taken]
end

---@return number
function store.take_number()
  return tonumber(store.take())
end

store.operation, store.channel, store.lease_time = store.take(), store.take(), store.take_number()

store.is_reply_channel = find(store.stream, "mailroom.reply.", 1, true) == 1

local clock = call("TIME")
store.now = clock[1] * 1000 + clock[2] / 1000

local zeros = setmetatable({}, {
  __index = function(known, count)
    known[count] = rep("0", count)
    return known[count]
  end,
})

---@param raw string
---@return id
function store.pad(raw)
  local dash = find(raw, "-", 1, true)
  return zeros[21 - dash] .. sub(raw, 1, dash) .. zeros[20 - #raw + dash] .. sub(raw, dash + 1)
end

---@param time number
---@return id last The last that an entry stored at that time can have.
function store.id_at(time)
  return time < 0 and store.FIRST or string.format("%020d", time) .. sub(store.LAST, 21)
end

---@param id id
---@return number
function store.time_of(id)
  return tonumber(sub(id, 1, 20))
end

---@param text string|false|nil
---@return boolean
function store.is_id(text)
  return text and #text == store.ID_SIZE and find(text, "^%d+%-%d+$") ~= nil or false
end

--- Ends the script unless something that a group has stored is sound. repair.lua takes over.
---@param group group
---@param is_sound any
---@param job string The key that holds it.
function store.expect(group, is_sound, job)
  if not is_sound then
    call("HSET", group.key.group, "damaged", group.key[job])
    error({ err = "DAMAGED " .. group.key[job] .. " holds a value that mailroom did not write" })
  end
end

function store.wake()
  call("PUBLISH", store.channel, "")
end

--- Calls a command with a list of any length, and joins the lists that it gives.
---@param command string
---@param key string
---@param list (string|number)[]
---@return (string|false)[]
function store.call_with(command, key, list)
  local all
  for first = 1, #list, MOST_ARGUMENTS do
    local last = math.min(#list, first + MOST_ARGUMENTS - 1)
    local part = call(command, key, unpack(list, first, last))
    if not all then
      all = part
    elseif type(part) == "table" then
      for index = 1, #part do
        all[first + index - 1] = part[index]
      end
    end
  end
  return all or {}
end

---@param list any[] Names and values in turn.
---@return table<string, any>
function store.as_table(list)
  local named = {}
  for index = 1, #list, 2 do
    named[list[index]] = list[index + 1]
  end
  return named
end

--- Every consumer group of the stream, those of other clients too.
---@return table<string, position>
function store.positions()
  local all = {}
  if call("EXISTS", store.stream) == 1 then
    for _, listed in ipairs(call("XINFO", "GROUPS", store.stream)) do
      local info = store.as_table(listed)
      all[info.name] = {
        cursor = store.pad(info["last-delivered-id"]),
        read = info["entries-read"] or -1,
        lag = info.lag,
        pending = info.pending,
      }
    end
  end
  return all
end

--- A bound on the large entries that were sent after `id`, or 0 if there were none.
---@param id id
---@return number
function store.largest_since(id)
  local largest = 0
  -- A hint, so a key of another type counts as none.
  local sizes = redis.pcall("ZRANGEBYSCORE", store.prefix .. "sizes", store.time_of(id), "+inf")
  for _, size in ipairs(sizes) do
    largest = math.max(largest, tonumber(size) or 0)
  end
  return largest
end

--- How many entries one command may read after `id`.
---@param id id
---@return integer
function store.safe_count(id)
  return math.max(1, math.min(MOST_READ, math.ceil(MOST_BYTES / store.largest_since(id))))
end

--- A bounded part of the entries in (after, through].
---@param after id
---@param through id
---@param most integer
---@return entry[]
function store.range(after, through, most)
  if after >= through then
    return {}
  end
  local count = math.min(most, store.safe_count(after))
  return call("XRANGE", store.stream, "(" .. after, through, "COUNT", count)
end

---@param entry entry
---@return string|false
function store.key_of(entry)
  local fields = entry[2]
  for index = 1, #fields, 2 do
    if fields[index] == "k" then
      return fields[index + 1] ~= "" and fields[index + 1]
    end
  end
  return false
end

--- The messages in (after, through] that have a priority, a delay or one group only.
---@param after id
---@param through id
---@param most integer|nil
---@return special[] in_order
---@return table<id, special> by_id
function store.specials(after, through, most)
  local list, by_id, index_key = {}, {}, store.prefix .. "special"
  local from, to = "(" .. after .. "~", "(" .. through .. "~"
  local members = call("ZRANGEBYLEX", index_key, from, to, "LIMIT", 0, most or -1)
  for index, member in ipairs(members) do
    local id, priority, due, only = string.match(member, "^(%d+%-%d+) (%d) (%d+) (.*)$")
    if not id or #id ~= store.ID_SIZE then
      -- If it names an entry, that one is still delivered, though with no priority or delay.
      call("ZREM", index_key, member)
      id = sub(member, 1, store.ID_SIZE)
      if store.is_id(id) and call("ZLEXCOUNT", index_key, "[" .. id, "(" .. id .. "~") == 0 then
        call("ZADD", index_key, 0, id .. " 0 0 ")
      end
      return store.specials(after, through, most)
    end
    list[index] = { id = id, priority = tonumber(priority), due = tonumber(due), only = only }
    by_id[id] = list[index]
  end
  return list, by_id
end

--- A bounded part of the ids in (after, through], less those of special messages.
---@param after id
---@param through id
---@param most integer
---@return id[] ids
---@return id|nil last Where to go on, or nil at the end.
function store.ordinary(after, through, most)
  local entries, ids = store.range(after, through, most), {}
  if #entries == 0 then
    return ids, nil
  end
  local last = store.pad(entries[#entries][1])
  local _, special = store.specials(after, last)
  for _, entry in ipairs(entries) do
    local id = store.pad(entry[1])
    if not special[id] then
      ids[#ids + 1] = id
    end
  end
  return ids, last
end

---@param ids id[]
function store.delete(ids)
  store.call_with("XDEL", store.stream, ids)
  if call("TYPE", store.prefix .. "special").ok == "zset" then
    for _, id in ipairs(ids) do
      call("ZREMRANGEBYLEX", store.prefix .. "special", "[" .. id, "(" .. id .. "~")
    end
  end
end

return store
