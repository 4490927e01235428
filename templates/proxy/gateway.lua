-- Managed by sparkfleet. The gateway: who may ask, for which model, and how often.
local body, common = require("body"), require("common")

local SMALL_BODY, MAX_BODY = tonumber(os.getenv("SPARKFLEET_SMALL_BODY")), tonumber(os.getenv("SPARKFLEET_MAX_BODY"))
local TOO_LARGE = ("The body is larger than the limit of %d MiB."):format(MAX_BODY >> 20)

local access = common.watch(os.getenv("SPARKFLEET_ACCESS"), function(lines)
  local found = {keys = {}, models = {}}
  for _, words in ipairs(lines) do
    if words[1] == "model" then
      found.models[words[2]] = true
    elseif words[1] == "key" then
      local key = {digest = words[2], name = words[3], per_minute = tonumber(words[4]), may = {}}
      key.names = {table.unpack(words, 5)}
      for _, model in ipairs(key.names) do key.may[model] = true end
      found.keys[words[2]] = key
    end
  end
  return found
end)

local buckets = {}

-- Takes one request from the key's allowance, or returns the seconds until there is one.
local function wait_for_turn(key)
  if key.per_minute == 0 then return nil end
  local time = core.now()
  local now = time.sec + time.usec / 1e6
  local bucket = buckets[key.name] or {left = key.per_minute, at = now}
  buckets[key.name] = bucket
  bucket.left, bucket.at = math.min(key.per_minute, bucket.left + math.max(now - bucket.at, 0) * key.per_minute / 60), now
  if bucket.left < 1 then return math.ceil((1 - bucket.left) * 60 / key.per_minute) end
  bucket.left = bucket.left - 1
end

local function refusal(key, model)
  if not access().models[model] then return 404, "There is no such model. /v1/models lists those of this key." end
  if not key.may[model] then return 403, "This key may not use this model. /v1/models lists those that it may." end
end

local function described(model)
  return ('{"id": "%s", "object": "model", "created": 0, "owned_by": "sparkfleet"}'):format(model)
end

local function show_models(txn, key, model)
  if model == "" then
    local entries = {}
    for number, each in ipairs(key.names) do entries[number] = described(each) end
    return common.reply(txn, 200, ('{"object": "list", "data": [%s]}'):format(table.concat(entries, ", ")))
  end
  local status, message = refusal(key, model)
  if status then return common.refuse(txn, status, message) end
  common.reply(txn, 200, described(model))
end

local function admit(txn, key, model)
  local status, message = refusal(key, model)
  if status ~= 404 then txn:set_var("txn.model", model) end
  if status then return common.refuse(txn, status, message) end
  txn:set_var("txn.allowed", true)
  txn.http:req_set_header("x-sparkfleet-model", model)
end

local function set_conversation(txn, text)
  local number = txn.c:crc32(text ~= "" and text or tostring(math.random()), 1)
  txn.http:req_set_header("x-sparkfleet-conversation", tostring(number))
end

core.register_action("authenticate", {"http-req"}, function(txn)
  local keys = access().keys
  local key = keys[txn:get_var("txn.bearer") or ""] or keys[txn:get_var("txn.api_key") or ""]
  if not key then
    return common.refuse(txn, 401, "The API key is missing or not valid.", {["www-authenticate"] = {"Bearer"}})
  end
  txn:set_var("txn.key", key.name)
  local route = txn:get_var("txn.route")
  if route == "/v1/models" then return show_models(txn, key, txn.sc:url_dec(txn.sf:path():sub(#route + 2))) end
  if not route then return common.refuse(txn, 404, "There is no such route. The base URL ends in /v1.") end
  local seconds = wait_for_turn(key)
  if seconds then
    local message = ("This key may make %d requests a minute."):format(key.per_minute)
    return common.refuse(txn, 429, message, {["retry-after"] = {tostring(seconds)}})
  end
  if (tonumber(txn.sf:req_fhdr("content-length")) or 0) > MAX_BODY then return common.refuse(txn, 413, TOO_LARGE) end
  if not ({[""] = true, identity = true})[(txn.sf:req_fhdr("content-encoding") or ""):lower()] then
    return common.refuse(txn, 400, "The body is compressed. Send plain JSON, with no Content-Encoding.")
  end
  txn:set_priv(key)
end)

core.register_action("route", {"http-req"}, function(txn)
  local conversation, model, problem = body.read(txn.sf:req_body())
  if not model then return common.refuse(txn, 400, problem) end
  set_conversation(txn, conversation)
  admit(txn, txn:get_priv(), model)
end)

-- The start of a large body tells the conversation, so that one stays on its replica as it grows.
core.register_action("hand_over", {"http-req"}, function(txn)
  set_conversation(txn, (body.read(txn.sf:req_body():sub(1, SMALL_BODY))))
  txn.http:req_set_header("x-sparkfleet-key", txn:get_priv().digest)
end)

core.register_action("take_back", {"http-req"}, function(txn)
  local key, try = access().keys[txn.sf:req_fhdr("x-sparkfleet-key")], txn.sf:req_fhdr("x-sparkfleet-try")
  if not key then return common.refuse(txn, 401, "The API key is missing or not valid.") end
  txn.http:req_del_header("x-sparkfleet-key")
  if try ~= "0" then set_conversation(txn, "") end
  admit(txn, key, txn.sf:req_fhdr("x-sparkfleet-model"))
end)
