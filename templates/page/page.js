
"use strict";
// Names and replies reach the page only through textContent, and so stay text.
const REFRESH_MS = 5000;
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const gib = (bytes) => (bytes / 2 ** 30).toFixed(1);
const seconds = (number) => (number ? `${number.toFixed(number < 10 ? 1 : 0)} s` : "");
let fleet = null;
let asking = null;

function element(name, text = "", attributes = {}) {
  const isDrawn = ["svg", "rect", "line", "text", "title"].includes(name);
  const made = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  made.textContent = text;
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
  return made;
}

// Replaces what is shown only if it differs, so that a refresh keeps the reader's selection.
function place(id, made) {
  if (!byId(id).firstChild?.isEqualNode(made)) byId(id).replaceChildren(made);
}

function table(headings, rows, ifEmpty) {
  if (!rows.length) return element("p", ifEmpty, {class: "hint"});
  const made = element("table");
  made.createTHead().insertRow().append(...headings.map((each) => element("th", each, {scope: "col"})));
  const body = made.createTBody();
  for (const row of rows) {
    body.insertRow().append(...row.map((cell, at) => {
      const style = headings[at] === "State" ? {class: cell.split(/\W/)[0]} : {};
      return element("td", cell, {"data-heading": headings[at], ...style});
    }));
  }
  return made;
}

function offer(id, names) {
  const select = byId(id);
  if (String(Array.from(select.options, (each) => each.value)) === String(names)) return;
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => element("option", name, {value: name})));
  if (names.includes(chosen)) select.value = chosen;
}

function showModels() {
  const rows = fleet.models.map((model) => [
    model.name,
    model.state === "asleep" ? "asleep, starts when asked" : model.state,
    model.task,
    model.context ? count(model.context) : "unknown",
    seconds(model.start_seconds),
    model.route.map((name) => (name === model.answering ? `${name} (now)` : name)).join(", or else "),
  ]);
  const headings = ["Name", "State", "Task", "Context", "Last start", "Answered by"];
  place("models", table(headings, rows, "This key may use no model."));
  const chats = fleet.models.filter((model) => model.task === "chat").map((model) => model.name);
  offer("settings-model", [...new Set([...chats, ...fleet.models.map((model) => model.name)])]);
  offer("try-model", chats);
  byId("trying").hidden = !chats.length;
}

function showSettings() {
  const settings = fleet.models.find((model) => model.name === byId("settings-model").value)?.settings ?? {};
  offer("client", Object.keys(settings));
  place("settings", document.createTextNode(settings[byId("client").value] ?? ""));
}

function sum(rows, field) {
  return rows.reduce((total, row) => total + row[field], 0);
}

function plot(days, rows) {
  const width = Math.max(byId("plot").clientWidth, 240);
  const [top, floor, step] = [22, 110, width / days.length];
  const bars = days.map((day) => {
    const own = rows.filter((row) => row.day === day);
    return {day, input: sum(own, "input_tokens"), output: sum(own, "output_tokens")};
  });
  const most = Math.max(...bars.map((bar) => bar.input + bar.output));
  const label = `Tokens on each of the last ${days.length} days. The most was ${count(most)}.`;
  const made = element("svg", "", {viewBox: `0 0 ${width} 130`, role: "img", "aria-label": label});
  made.append(
    ...[top, floor].map((y) => element("line", "", {x1: 0, x2: width, y1: y, y2: y})),
    element("text", `${count(most)} tokens`, {x: 0, y: 14}),
    element("text", "■ input", {x: width - 75, y: 14, "text-anchor": "end", class: "input"}),
    element("text", "■ output", {x: width, y: 14, "text-anchor": "end", class: "output"}),
    element("text", days[0], {x: 0, y: 126}),
    element("text", "today", {x: width, y: 126, "text-anchor": "end"}),
  );
  bars.forEach((bar, at) => {
    let y = floor;
    for (const kind of ["input", "output"].filter((each) => bar[each])) {
      const height = (bar[kind] / most) * (floor - top);
      y -= height;
      const rectangle = element("rect", "", {x: at * step + 1, y, width: step - 2, height, class: kind});
      rectangle.append(element("title", `${bar.day}: ${count(bar[kind])} ${kind} tokens`));
      made.append(rectangle);
    }
  });
  return made;
}

function usageTable(heading, field, rows) {
  const fields = ["requests", "errors", "input_tokens", "cached_tokens", "output_tokens"];
  const totals = [...new Set(rows.map((row) => row[field]))].sort().map((name) => {
    const own = rows.filter((row) => row[field] === name);
    return [name === "-" ? "(refused)" : name, ...fields.map((each) => count(sum(own, each)))];
  });
  return table([heading, "Requests", "Errors", "Input", "Cached", "Output"], totals, "No requests in these 30 days.");
}

function showUsage() {
  const {key, usage} = fleet;
  if (!usage.rows) {
    byId("allowance").textContent = "The gateway cannot read its counts. `sparkfleet logs` says why.";
    return;
  }
  const limit = key.daily_tokens ? ` of ${count(key.daily_tokens)}` : "";
  const expiry = key.expires ? ` The key is valid until ${key.expires}.` : "";
  byId("allowance").textContent = `${count(key.tokens_today)}${limit} tokens today (UTC), on this gateway.${expiry}`;
  const own = usage.rows.filter((row) => row.key === key.name);
  place("plot", plot(usage.days, own));
  place("usage", usageTable("Model", "model", own));
  if (key.admin) place("everyone", usageTable("Key", "key", usage.rows));
}

function hostRows(name, host) {
  if (!host) return [[name, "", "silent: its front door does not answer", "", "", ""]];
  const memory = host.memory.map((each) => `${each.name}: ${gib(each.free)} of ${gib(each.total)} GiB free`).join("; ");
  const models = Object.entries(host.models);
  if (!models.length) return [[name, "", "no models", "", "", memory]];
  return models.map(([model, each], at) => {
    const state = each.on_probation ? `${each.state}, on probation` : each.state;
    return [name, model, state, each.release, each.engine, at ? "" : memory];
  });
}

function showHosts() {
  const hosts = Object.entries(fleet.hosts);
  const rows = hosts.flatMap(([name, host]) => hostRows(name, host));
  place("hosts", table(["Host", "Model", "State", "Release", "Engine", "Memory"], rows, "No host serves a model."));
  const events = hosts.flatMap(([name, host]) => (host?.events ?? []).map((each) => ({...each, name})));
  const latest = events.sort((one, other) => other.at.localeCompare(one.at)).slice(0, 12);
  const lines = latest.map((each) => [each.at.slice(5, 16).replace("T", "\u00a0"), each.name, `${each.event}: ${each.detail}`]);
  place("events", table(["When (UTC)", "Host", "What"], lines, "Nothing has happened yet."));
}

function show() {
  byId("sign-in").hidden = true;
  byId("who").hidden = byId("fleet").hidden = false;
  byId("key-name").textContent = `Key ${fleet.key.name}${fleet.key.admin ? " (admin)" : ""}`;
  for (const section of document.querySelectorAll(".admin")) section.hidden = !fleet.hosts;
  showModels();
  showSettings();
  showUsage();
  if (fleet.hosts) showHosts();
}

async function call(path, options = {}) {
  const base = location.origin + location.pathname.replace(/\/$/, "");
  const headers = {authorization: `Bearer ${sessionStorage.key}`, "content-type": "application/json", "x-base-url": base};
  const response = await fetch(path, {...options, headers});
  if (response.ok) return response;
  const told = await response.json().catch(() => ({}));
  const error = new Error(told.error?.message ?? told.message ?? `The gateway answered ${response.status}.`);
  throw Object.assign(error, {status: response.status});
}

async function refresh() {
  if (!sessionStorage.key) return;
  try {
    fleet = await (await call("fleet.json")).json();
    byId("trouble").textContent = "";
    show();
  } catch (error) {
    byId("trouble").textContent = error.status ? error.message : "The gateway does not answer. Still trying.";
    if (error.status !== 401) return;
    sessionStorage.clear();
    byId("who").hidden = byId("fleet").hidden = true;
    byId("sign-in").hidden = false;
  }
}

// Returns whether the model finished its reply.
async function follow(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, hasFinished] = ["", false];
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => /^data: ?\{/.test(each))) {
      const event = JSON.parse(line.slice(5));
      if (event.error) throw new Error(event.error.message);
      const choice = event.choices?.[0] ?? {};
      byId("progress").textContent = "Answering…";
      byId("thought").textContent += choice.delta?.reasoning ?? choice.delta?.reasoning_content ?? "";
      byId("reply").textContent += choice.delta?.content ?? "";
      hasFinished ||= Boolean(choice.finish_reason);
    }
  }
  return hasFinished;
}

async function ask(event) {
  event.preventDefault();
  if (asking) return;
  asking = new AbortController();
  byId("thought").textContent = byId("reply").textContent = "";
  byId("progress").textContent = "Waiting for the model…";
  byId("stop").hidden = false;
  const question = {model: byId("try-model").value, messages: [{role: "user", content: byId("prompt").value}], stream: true};
  try {
    const response = await call("v1/chat/completions", {method: "POST", body: JSON.stringify(question), signal: asking.signal});
    const source = `${response.headers.get("x-sparkfleet-model")} on ${response.headers.get("x-sparkfleet-replica")}`;
    byId("progress").textContent = (await follow(response)) ? `Answered by ${source}.` : "The reply broke off.";
  } catch (error) {
    byId("progress").textContent = asking.signal.aborted ? "Stopped." : error.message;
  }
  byId("stop").hidden = true;
  asking = null;
  refresh();
}

function copy() {
  // A page on plain HTTP has no navigator.clipboard.
  getSelection().selectAllChildren(byId("settings"));
  byId("copied").textContent = document.execCommand("copy") ? "Copied." : "Selected. Copy it with your keyboard.";
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  // A header cannot hold the invisible characters that come with a pasted key.
  sessionStorage.key = byId("key").value.replace(/[^!-~]/g, "") || "-";
  byId("key").value = "";
  await refresh();
  byId("models-title").focus();
});
byId("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
for (const id of ["client", "settings-model"]) byId(id).addEventListener("change", showSettings);
byId("copy").addEventListener("click", copy);
byId("try").addEventListener("submit", ask);
byId("stop").addEventListener("click", () => asking?.abort());
setInterval(() => document.hidden || refresh(), REFRESH_MS);
refresh();
