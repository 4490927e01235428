-- Managed by sparkfleet. The front door: lets requests through to the servers that the host has admitted.

local UNAVAILABLE = '{"error": {"message": "No replica of this model is serving.", "type": "server_error", '
  .. '"param": null, "code": "unavailable"}}'
-- How long an engine gets to die of a request, and how long its port is then avoided without asking.
local DYING_MS, DEAD_SECONDS = 200, 3
local dead_until = {}

local function read(variable)
  local file = io.open(os.getenv(variable))
  local text = file and file:read("a") or ""
  if file then file:close() end
  return text
end

-- The host's own processes go by the time of such a file.
local function leave_note(variable, port)
  local note = io.open(os.getenv(variable) .. port, "w")
  if note then note:close() end
end

local function reply(txn, status, text)
  local headers = {["content-type"] = {"application/json"}}
  if status == 503 then headers["x-sparkfleet-closed"] = {"1"} end
  txn:done(txn:reply({status = status, headers = headers, body = text}))
end

-- The file is small, and read at each request: a change needs no reload, and also binds workers that are finishing.
local seen, servers
local function admitted(name)
  local text = read("SPARKFLEET_ADMITTED")
  if text ~= seen then
    seen, servers = text, {}
    -- Only a model that starts on demand has the last word.
    for each, state, port, key, failed_at in text:gmatch("(%S+) (%S+) (%S+) (%S*) ?(%S*)\n") do
      servers[each] = {state = state, port = port, key = key, failed_at = failed_at ~= "" and failed_at}
    end
  end
  return servers[name or ""]
end

local function answer_demand(txn, server, wish)
  if not (server and server.failed_at) then return reply(txn, 503, UNAVAILABLE) end
  if wish == "wake" then leave_note("SPARKFLEET_WANTED", server.port) end
  local state = server.state == "draining" and "switching" or server.state
  reply(txn, 200, ('{"state": "%s", "failed_at": "%s"}'):format(state, server.failed_at))
end

core.register_action("door", {"http-req"}, function(txn)
  local path = txn.sf:path()
  if path == "/summary" then return reply(txn, 200, read("SPARKFLEET_SUMMARY")) end
  local server, wish = admitted(txn.sf:req_fhdr("x-sparkfleet-model")), txn.sf:req_fhdr("x-sparkfleet-demand")
  if wish and wish ~= "" then return answer_demand(txn, server, wish) end
  -- While it drains, gateways are told to stay away, and requests that are already on their way still get in.
  local lets_in = server and (server.state == "open" or (server.state == "draining" and path ~= "/ready"))
  if not lets_in or core.now().sec < (dead_until[server.port] or 0) then return reply(txn, 503, UNAVAILABLE) end
  if path == "/ready" then return reply(txn, 200, "{}") end
  if server.failed_at then leave_note("SPARKFLEET_USED", server.port) end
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
  leave_note("SPARKFLEET_FAILED", port)
  core.msleep(DYING_MS)
  if not is_alive(port) then
    dead_until[port] = core.now().sec + DEAD_SECONDS
    txn:set_var("txn.is_dead", true)
  end
end)
