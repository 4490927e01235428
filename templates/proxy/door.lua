-- Managed by sparkfleet. The front door: lets requests through to the servers that the host has admitted.
local common = require("common")

local admitted = common.watch(os.getenv("SPARKFLEET_ADMITTED"), function(lines)
  local servers = {}
  for _, words in ipairs(lines) do servers[words[1]] = {state = words[2], port = words[3], key = words[4]} end
  return servers
end)

-- How long an engine gets to die of a request, and how long its port is then avoided without asking.
local DYING_MS, DEAD_SECONDS = 200, 3
local dead_until = {}
-- A gateway's retry can come back here when every other replica has more than its share. A failure is held this long,
-- so that the gateway's health check has noticed before the last try.
local HOLD_MS = 1000

core.register_action("door", {"http-req"}, function(txn)
  local server = admitted()[txn.sf:req_fhdr("x-sparkfleet-model")]
  local is_check = txn.sf:path() == "/ready"
  if not server or core.now().sec < (dead_until[server.port] or 0) then
    if not is_check then core.msleep(HOLD_MS) end
    return common.refuse(txn, 503, "No replica of this model is serving.")
  end
  -- While it drains, gateways are told to stay away, and requests that are already on their way still get in.
  if is_check then return common.reply(txn, server.state == "open" and 200 or 503, "{}") end
  txn:set_var("txn.port", tonumber(server.port))
  txn.http:req_set_header("authorization", "Bearer " .. server.key)
end)

local function is_alive(port)
  local socket = core.tcp()
  socket:settimeout(2)
  local line
  if socket:connect("127.0.0.1", tonumber(port)) then
    socket:send("GET /health HTTP/1.0\r\nhost: 127.0.0.1\r\n\r\n")
    line = socket:receive("*l")
  end
  socket:close()
  return line and line:match("^HTTP/%S+ [234]")
end

-- A gateway tries a request that got 500 elsewhere, and one that got 502 nowhere: it may be what killed the engine.
core.register_action("engine_failed", {"http-res"}, function(txn)
  local port = tostring(txn:get_var("txn.port"))
  -- The server's supervisor then asks it a question of its own, so that one client's bad requests eject nothing.
  local note = io.open(os.getenv("SPARKFLEET_FAILED") .. port, "w")
  if note then note:close() end
  core.msleep(DYING_MS)
  if is_alive(port) then
    core.msleep(HOLD_MS - DYING_MS)
  else
    dead_until[port] = core.now().sec + DEAD_SECONDS
    txn:set_var("txn.is_dead", true)
  end
end)
