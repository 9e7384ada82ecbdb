-- Gets a destination going again after someone else has written to the keys beside it. Nothing is
-- deleted that may be theirs, and a group whose state is in doubt goes back rather than skip.

local groups = require("groups")
local store = require("store")

local call = redis.call
local SHARED = { groups = "hash", retention = "hash", special = "zset", sizes = "zset" }

---@param key string
---@param wanted string
---@param notes string[]
---@return boolean moved
local function set_aside(key, wanted, notes)
  local found = call("TYPE", key).ok
  if found == wanted or found == "none" then
    return false
  end
  call("RENAME", key, key .. "/damaged")
  notes[#notes + 1] = string.format("%s was a %s, and is now %s/damaged", key, found, key)
  return true
end

--- Puts a group back to where it had last finished everything.
---@param name string
---@param key table<string, string>
local function rewind(name, key)
  local done = call("HGET", key.group, "done")
  done = store.is_id(done) and done or store.FIRST
  call("XGROUP", "SETID", store.stream, name, done)
  for job, each in pairs(key) do
    if job ~= "group" then
      call("UNLINK", each)
    end
  end
  call("HDEL", key.group, "damaged", "ordered", "resort", "blocked")
  call("HSET", key.group, "sorted", done)
end

--- Gives a sentence for each thing that it did.
---@return string[]
return function()
  local notes = {}
  if call("TYPE", store.stream).ok ~= "stream" then
    return notes
  end
  for job, wanted in pairs(SHARED) do
    set_aside(store.prefix .. job, wanted, notes)
  end
  for name in pairs(store.positions()) do
    local key, in_doubt = groups.keys_of(name), false
    for job, wanted in pairs(groups.TYPES) do
      in_doubt = set_aside(key[job], wanted, notes) or in_doubt
    end
    local damaged = call("HGET", key.group, "damaged")
    if in_doubt or damaged then
      rewind(name, key)
      notes[#notes + 1] = string.format(
        "%s was damaged, so the group '%s' gets all again from its oldest unfinished message on",
        damaged or "a key",
        name
      )
    end
  end
  if #notes > 0 then
    store.wake()
  end
  return notes
end
