-- Stores messages of which some are special, and indexes those. Each comes as its priority, due
-- time, only group and number of arguments, then those arguments. Gives the ones refused.

local store = require("store")

local call, take, take_number = redis.call, store.take, store.take_number

if store.is_reply_channel and call("EXISTS", store.stream) == 0 then
  return {}
end

local refused, index, positions = {}, {}, nil
for message = 1, take_number() do
  local priority, due, only, fields = take(), take(), take(), {}
  for field = 1, take_number() do
    fields[field] = take()
  end
  positions = positions or (only ~= "" and store.positions())
  if only ~= "" and not positions[only] then
    refused[#refused + 1] = message - 1
  else
    local id = call("XADD", store.stream, "*", unpack(fields))
    if priority ~= "0" or due ~= "0" or only ~= "" then
      index[#index + 1] = "0"
      index[#index + 1] = table.concat({ store.pad(id), priority, due, only }, " ")
    end
  end
end
store.call_with("ZADD", store.prefix .. "special", index)
store.wake()
return refused
