// The live view and the clips. Both come straight from the device, and only after a click.
import {$, call, element, fill, noteRow, plural} from "./common.js";

const MOST_CLIPS = 200;
let device = null;
let clips = [];

export function sourcesOf({health}) {
  const sources = health?.status?.sources;
  return Array.isArray(sources) ? sources.filter(Boolean) : [];
}

/** Null unless the device gave a web address. It gets the token that was typed for it, and never the hub's. */
function addressOf(server, path) {
  if (typeof server !== "string" || !/^https?:\/\/[^<>\s]+$/.test(server)) return null;
  const token = $("device-token").value.trim();
  return `${server.replace(/\/$/, "")}/${path}${token && `?token=${encodeURIComponent(token)}`}`;
}

const clipAddress = (name) => addressOf(device.health?.files ?? device.file_server_address, encodeURIComponent(name));

function hint() {
  if (!device.online) return "The device is offline.";
  if (device.health?.http) return "Choose a camera to watch, or a clip to play.";
  return "For a live view here, start lobula stream with --http PORT.";
}

function close(note) {
  for (const viewer of [$("live"), $("player")]) {
    viewer.onerror = null;
    viewer.hidden = true;
    viewer.removeAttribute("src");
  }
  $("player").load();
  $("close").hidden = true;
  $("screen-note").textContent = note ?? hint();
}

function open(viewer, address) {
  close("");
  viewer.onerror = () => close(`This browser cannot get or play ${address.split("?")[0]}. ` +
    `Check that the device listens there${device.health?.needs_token ? ", and its token" : ""}.`);
  viewer.src = address;
  viewer.hidden = $("close").hidden = false;
  $("screen").scrollIntoView({block: "nearest"});
}

function clipRow(name) {
  const address = clipAddress(name);
  const actions = address ? [
    element("button", {value: name, onclick: () => {
      open($("player"), clipAddress(name));
      $("player").play().catch(() => {});  // Its error event tells why.
    }}, "Play"),
    " ",
    element("a", {href: address, download: name}, "Download"),
  ] : [];
  return element("tr", {}, element("td", {}, name), element("td", {className: "tight"}, ...actions));
}

function showClips() {
  const rows = clips.slice(-MOST_CLIPS).reverse().map(clipRow);
  if (clips.length === 0) rows.push(noteRow("None is saved."));
  else if (!clipAddress("")) rows.unshift(noteRow("For links, set MASKCAM_DEVICE_ADDRESS on the device."));
  if (clips.length > MOST_CLIPS) rows.push(noteRow(`And ${plural(clips.length - MOST_CLIPS, "older one")}.`));
  fill($("clips"), rows);
}

export async function showScreen(newest) {
  const before = device;
  device = newest;
  if (before?.id !== device.id) {
    $("device-token").value = "";
    clips = [];
    showClips();
  }
  const hasChanged = before?.id !== device.id || before.health?.http !== device.health?.http;
  if (hasChanged || (before.online !== device.online && $("player").hidden)) close();
  $("device-login").hidden = !device.health?.needs_token;
  const cameras = device.online && addressOf(device.health?.http, "") ? sourcesOf(device) : [];
  fill($("cameras"), cameras.map(({name}) => element("button", {
    onclick: () => open($("live"), addressOf(device.health.http, `mjpeg/${encodeURIComponent(name)}`)),
  }, cameras.length > 1 ? `Watch ${name}` : "Watch live")));

  const files = await call(`files/${encodeURIComponent(newest.id)}`);
  if (newest.id !== device.id) return;
  clips = files.map((file) => file.video_name);
  showClips();
}

$("close").onclick = () => close();
$("device-token").oninput = showClips;
