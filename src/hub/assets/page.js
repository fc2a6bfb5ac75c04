// The list of devices, the chosen one's status, and its commands.
import {$, call, dateText, element, fill, pathOf, plural} from "./common.js";
import {showHistory} from "./history.js";
import {showScreen, sourcesOf} from "./screen.js";

const REFRESH_MS = 2000;
const REPLY_MS = 5000;
let chosen = null;
let awaited = null;  // The command whose reply has not come.
let latest = 0;
let timer = 0;

const stateOf = (device) => device.online ? "online" : "offline";
const hashOf = (device) => `#${encodeURIComponent(device.id)}`;

function say(id, text, className = "") {
  Object.assign($(id), {textContent: text, className});
}

function deviceLink(device) {
  const faults = sourcesOf(device).filter(({state}) => state === "down" || state === "failed").length;
  const state = device.online && faults ? `${plural(faults, "camera")} down` : stateOf(device);
  const className = !device.online ? "faint" : faults ? "bad" : "good";
  return element("a", {href: hashOf(device), ariaCurrent: device === chosen ? "true" : null},
    device.id, element("small", {className}, state));
}

function sourceText({state, problem, width, height, analysed, dropped}) {
  if (state !== "running") return [state, problem].filter(Boolean).join(": ");
  return `${width}×${height}, ${plural(Number(analysed), "frame")} analysed, ${dropped} dropped`;
}

function showFacts(device) {
  const {health, reply} = device;
  const rtsp = health ? health.rtsp : reply?.streaming_address;
  const facts = [
    ["State", stateOf(device), device.online ? "good" : "bad"],
    ["Last heard", device.last_seen ? dateText(device.last_seen) : "never"],
    ["Description", device.description],
    ...sourcesOf(device).filter(() => device.online).map((source) =>
      [`Camera ${source.name}`, sourceText(source), source.problem ? "bad" : ""]),
    ["RTSP", device.online && (health || reply) && (rtsp && rtsp !== "N/A" ? rtsp : "stopped")],
    ["Last reply", reply && dateText(device.replied)],
    ["Inference had run", reply?.inference_runtime],
    ["File server had run", reply?.fileserver_runtime],
    ["Open videos kept", reply?.save_current_files],
  ];
  $("name").textContent = device.id;
  fill($("facts"), facts.filter(([, value]) => value).flatMap(([name, value, className = ""]) =>
    [element("dt", {}, name), element("dd", {className}, String(value))]));
  $("commands").hidden = health?.takes_commands === false;
}

function showOutcome() {
  if (awaited?.id !== chosen.id) return;
  if (chosen.replied !== awaited.replied) {
    const error = chosen.reply?.error;
    say("outcome", `${awaited.label}: ${error ?? "done"}`, error ? "bad" : "good");
    awaited = null;
  } else if (Date.now() > awaited.deadline) {
    say("outcome", `${awaited.label}: no reply yet`, "bad");
  }
}

async function show({broker_connected: isConnected, timestamp, devices}) {
  const online = devices.filter((device) => device.online).length;
  if (isConnected) say("status", `${online} of ${plural(devices.length, "device")} online`, "faint");
  else say("status", "The hub cannot reach its broker, so what is shown may be old", "bad");
  $("login").hidden = true;
  $("no-devices").hidden = devices.length > 0;
  $("hub").hidden = devices.length === 0;
  if (devices.length === 0) return;
  const before = chosen?.id;
  chosen = devices.find((device) => hashOf(device) === location.hash) ??
    devices.find((device) => device.id === before) ?? devices[0];
  if (chosen.id !== before) say("outcome", "");
  fill($("devices"), devices.map(deviceLink));
  showFacts(chosen);
  showOutcome();
  await Promise.all([showScreen(chosen), showHistory(chosen, timestamp)]);
}

async function refresh() {
  const question = ++latest;
  clearTimeout(timer);
  try {
    const status = await call("status");
    if (question === latest) await show(status);
  } catch (error) {
    if (error.status === 401) {
      say("status", sessionStorage.getItem("token") ? "That is not the token" : "Waiting for the token");
      $("login").hidden = false;
      $("hub").hidden = $("no-devices").hidden = true;
      return;
    }
    say("status", `The hub does not answer: ${error.message}`, "bad");
  }
  if (question === latest) timer = setTimeout(refresh, Date.now() < awaited?.deadline ? REFRESH_MS / 8 : REFRESH_MS);
}

for (const button of $("commands").children) {
  button.onclick = async () => {
    const label = button.textContent;
    awaited = {id: chosen.id, replied: chosen.replied, label, deadline: Date.now() + REPLY_MS};
    say("outcome", `${label}: sent`, "faint");
    try {
      await call(pathOf(chosen, "commands"), {command: button.dataset.command});
    } catch (error) {
      awaited = null;
      say("outcome", `${label}: ${error.message}`, "bad");
    }
    refresh();
  };
}

function useToken(token) {
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, "?"));  // A header holds only ASCII, as a token does.
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  useToken($("token").value.trim());
  refresh();
};

const linkedToken = new URLSearchParams(location.search.replaceAll("+", "%2B")).get("token");
if (linkedToken) {
  useToken(linkedToken);
  history.replaceState(null, "", location.pathname + location.hash);
}
addEventListener("hashchange", refresh);
refresh();
