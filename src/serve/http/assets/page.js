// Names come from files and from clients, so they enter the page only as text.
const REFRESH_MS = 2000;
const LONGEST_SIDE = 1600; // Of the canvas, in pixels.
const MOST_TENSORS = 4;

const $ = (id) => document.getElementById(id);
let photo = null;
let latestTrial = 0;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function say(id, text, className = "") {
  Object.assign($(id), { textContent: text, className });
}

async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached");
  });
  $("login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is wrong" : "Waiting for the token");
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

// The list of models

function tensorsText(tensors) {
  const shown = tensors.slice(0, MOST_TENSORS).map((t) => `${t.name} ${t.datatype} [${t.shape}]`);
  if (tensors.length > MOST_TENSORS) shown.push(`and ${tensors.length - MOST_TENSORS} more`);
  return shown.join(", ");
}

function modelRow(model) {
  const state = model.state.toLowerCase();
  const version = model.version && `version ${model.version}`;
  const row = element("tr", "", element("td", "name", model.name, element("small", "", version)));
  row.append(element("td", state, state, element("small", "", model.device ?? "")));
  if (state !== "ready") {
    row.append(Object.assign(element("td", "reason", model.reason), { colSpan: 6 }));
    return row;
  }
  const tensors = `In: ${tensorsText(model.inputs)}\nOut: ${tensorsText(model.outputs)}`;
  row.append(element("td", "", model.task || "bare network", element("small", "", tensors)));
  const counts = [model.requests, model.failures, model.queued].map((count) => count.toLocaleString());
  const times = [model.median_ms, model.p99_ms].map((ms) => (ms === null ? "–" : `${ms.toFixed(ms < 10 ? 2 : 0)} ms`));
  row.append(...[...counts, ...times].map((text) => element("td", "number", text)));
  return row;
}

// What has not changed is left alone, so that a selection or an open menu survives.
function replaceIfChanged(parent, children) {
  const same = (child, i) => child.isEqualNode(parent.children[i]);
  if (children.length !== parent.children.length || !children.every(same)) parent.replaceChildren(...children);
}

async function refresh() {
  try {
    const { version, ready, models } = await call("v1/models");
    say("status", `Version ${version}, ${ready ? "ready" : "not ready"}`, ready ? "ready" : "loading");
    replaceIfChanged($("models"), models.map(modelRow));
    $("empty").hidden = models.length > 0;

    const names = [...new Set(models.filter((m) => m.pictures && m.state === "READY").map((m) => m.name))];
    const chosen = $("model").value;
    replaceIfChanged($("model"), names.map((name) => new Option(name, name)));
    if (names.includes(chosen)) $("model").value = chosen;
    $("trial").hidden = names.length === 0;
  } catch (error) {
    say("status", error.message, "unavailable");
  }
}

// Drawing

const colourOf = (classId) => `oklch(0.76 0.19 ${(25 + classId * 137.5) % 360})`;

// COCO's text has five bits in each character, and from the fourth run on, its difference from the last but one.
function runLengths(text) {
  const runs = [];
  for (let i = 0; i < text.length; ) {
    let run = 0;
    let unit = 1;
    let digit;
    do {
      digit = text.charCodeAt(i++) - 48;
      run += (digit & 31) * unit;
      unit *= 32;
    } while (digit & 32);
    if (digit & 16) run -= unit;
    runs.push(runs.length > 2 ? run + runs.at(-2) : run);
  }
  return runs;
}

// Runs go down the columns, off and on in turn.
function drawMask(pen, { size: [height], counts }) {
  pen.beginPath();
  let at = 0;
  runLengths(counts).forEach((run, i) => {
    const end = at + run;
    while (i % 2 === 1 && at < end) {
      const length = Math.min(end - at, height - (at % height));
      pen.rect(Math.floor(at / height), at % height, 1, length);
      at += length;
    }
    at = end;
  });
  pen.globalAlpha = 0.45;
  pen.fill();
  pen.globalAlpha = 1;
}

// `unit` is one pixel of the screen, in pixels of the picture.
function drawObject(pen, found, unit) {
  const [left, top, right, bottom] = found.box;
  pen.lineWidth = 2 * unit;
  if (found.xywhr) {
    const [x, y, width, height, angle] = found.xywhr;
    pen.save();
    pen.translate(x, y);
    pen.rotate(angle);
    pen.strokeRect(-width / 2, -height / 2, width, height);
    pen.restore();
  } else {
    pen.strokeRect(left, top, right - left, bottom - top);
  }
  for (const [x, y, score = 1] of found.keypoints ?? []) {
    pen.beginPath();
    pen.arc(x, y, 3 * unit, 0, 2 * Math.PI);
    if (score >= 0.3) pen.fill();
  }
}

function drawLabel(pen, found, unit, pictureWidth) {
  const text = `${found.name} ${found.score.toFixed(2)}`;
  pen.font = `${13 * unit}px system-ui, sans-serif`;
  const width = pen.measureText(text).width + 8 * unit;
  const x = Math.min(found.box[0] - unit, pictureWidth - width);
  const y = Math.max(found.box[1] - 18 * unit, 0);
  pen.fillStyle = colourOf(found.class_id);
  pen.fillRect(x, y, width, 18 * unit);
  pen.fillStyle = "#000";
  pen.fillText(text, x + 4 * unit, y + 13.5 * unit);
}

function draw(bitmap, { width, height, results }) {
  const MOST_LABELS = 40;
  const canvas = $("picture");
  const scale = LONGEST_SIDE / Math.max(width, height);
  Object.assign(canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale), hidden: false });
  const unit = width / canvas.clientWidth;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.drawImage(bitmap, 0, 0, width, height);
  const bestLast = [...results].reverse();
  for (const found of bestLast) {
    pen.strokeStyle = pen.fillStyle = colourOf(found.class_id);
    if (found.mask_rle) drawMask(pen, found.mask_rle);
    if (found.box) drawObject(pen, found, unit);
  }
  if (results.length <= MOST_LABELS) bestLast.filter((f) => f.box).forEach((f) => drawLabel(pen, f, unit, width));
}

// Trying a photo

function resultItem(found) {
  const swatch = element("span", "swatch");
  swatch.style.background = colourOf(found.class_id);
  return element("li", "", swatch, element("span", "", found.name), element("span", "number", found.score.toFixed(2)));
}

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function showAnswer(visible) {
  $("hint").hidden = visible;
  $("picture").hidden = $("answer").hidden = !visible;
}

async function runTrial() {
  if (!photo) return;
  const trial = ++latestTrial;
  const query = new URLSearchParams({ name: photo.name });
  if ($("conf").value) query.set("conf", $("conf").value);
  const url = new URL(`v1/models/${encodeURIComponent($("model").value)}/predict?${query}`, location);
  say("outcome", "Running");
  try {
    const start = performance.now();
    const answer = await call(url, { method: "POST", body: photo });
    const ms = Math.round(performance.now() - start);
    const bitmap = await createImageBitmap(photo);
    if (trial !== latestTrial) return;
    showAnswer(true);
    $("results").replaceChildren(...answer.results.map(resultItem));
    draw(bitmap, answer);
    const header = sessionStorage.getItem("token") ? '-H "Authorization: Bearer $TOKEN" ' : "";
    $("command").textContent = `curl ${header}--data-binary ${shellWord("@" + photo.name)} ${shellWord(url.href)}`;
    $("json").textContent = JSON.stringify(answer);
    const count = answer.results.length;
    say("outcome", `${count} result${count === 1 ? "" : "s"} in ${ms} ms`);
  } catch (error) {
    if (trial !== latestTrial) return;
    showAnswer(false);
    say("outcome", `${photo.name}: ${error.message}`, "unavailable");
  }
  refresh();
}

function take(files) {
  if (files.length === 0) return;
  photo = files[0];
  runTrial();
}

$("file").addEventListener("change", (event) => take(event.target.files));
$("model").addEventListener("change", runTrial);
$("conf").addEventListener("change", runTrial);
addEventListener("paste", (event) => take(event.clipboardData.files));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") take(event.dataTransfer.files);
  });
}
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
});

refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);
