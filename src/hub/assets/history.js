// Charts and alerts over the chosen period, in the browser's time zone.
import {$, call, dateText, element, fill, noteRow, pathOf, plural} from "./common.js";

const MOST_BARS = 4000;
const SUITABLE_BARS = 400;
const MOST_ALERTS = 200;
const DAY = {month: "short", day: "numeric"};
const CLOCK = {hour: "2-digit", minute: "2-digit", hourCycle: "h23"};

// Where this zone's hours can begin. Every offset is a multiple of 15 minutes.
const offsetIn = (month) => new Date(new Date().getFullYear(), month).getTimezoneOffset();
const ZONE_STEP = offsetIn(0) % 60 || offsetIn(6) % 60 ? 900 : 3600;

/** The hub sums by `step`, and those sums are gathered here. */
const UNITS = {
  second: {seconds: 1, step: 1, format: {...CLOCK, second: "2-digit"}},
  minute: {seconds: 60, step: 60, format: CLOCK},
  hour: {seconds: 3600, step: ZONE_STEP, format: {...DAY, ...CLOCK}},
  day: {seconds: 86400, step: ZONE_STEP, format: DAY},
  week: {seconds: 7 * 86400, step: ZONE_STEP, format: {...DAY, year: "numeric"}},
  month: {seconds: 30 * 86400, step: ZONE_STEP, format: {month: "short", year: "numeric"}},
};
const MOST_SECONDS = 1000 * 86400;
const EVENT_COLOURS = ["#3b82d6", "#e08a1e", "#8f62cf", "#1fa39a", "#d1549a", "#7d8a2e", "#8a939e"];

const AXIS_WIDTH = 52;  // The same on both sides of both charts, so that their bars line up.
const afterFit = (axis) => axis.width = AXIS_WIDTH;

const charts = {};
let latest = 0;  // An answer that a later question has overtaken is dropped.
let last = null;

/** Of the unit in which that moment lies. Weeks begin on Monday. */
function startOf(seconds, unit) {
  const date = new Date(seconds * 1000);
  const length = UNITS[unit].seconds;
  if (length <= 3600) return Math.floor(seconds) - (date.getMinutes() * 60 + date.getSeconds()) % length;
  if (unit === "week") date.setDate(date.getDate() - (date.getDay() + 6) % 7);
  if (unit === "month") date.setDate(1);
  return date.setHours(0, 0, 0, 0) / 1000;
}

function startsBetween(from, to, unit) {
  const starts = [];
  // Days and months vary in length, and half as much again always lands in the next.
  for (let start = startOf(from, unit); start <= to; start = startOf(start + 1.5 * UNITS[unit].seconds, unit))
    starts.push(start);
  return starts;
}

/** It throws what to tell the user. */
function chosenPeriod(now) {
  const span = Number($("span").value);
  const [from, to] = span ? [now - span, now] : [$("from"), $("to")].map((input) => new Date(input.value) / 1000);
  if (!(from >= 0 && from < to)) throw new Error("Choose a start, and a later end.");
  if (to - from > MOST_SECONDS) throw new Error("Choose a period of at most 1,000 days.");
  const bars = (unit) => (to - from) / UNITS[unit].seconds;
  const unit = $("unit").value || Object.keys(UNITS).find((name) => bars(name) <= SUITABLE_BARS);
  if (bars(unit) > MOST_BARS) throw new Error(`That is too many ${unit}s to draw. Sum by a longer unit.`);
  return {from, to, unit};
}

/** Null where there are no rows, since no report is not a report of nobody. */
function sums(rows, starts, unit, value) {
  const byStart = new Map();
  for (const row of rows) {
    const start = startOf(row.timestamp, unit);
    byStart.set(start, (byStart.get(start) ?? 0) + value(row));
  }
  return starts.map((start) => byStart.get(start) ?? null);
}

function draw(id, caption, labels, datasets, moreScales = {}) {
  $(id).hidden = caption === "";
  $(id).querySelector("figcaption").textContent = caption;
  const style = getComputedStyle(document.body);
  Chart.defaults.color = style.getPropertyValue("--faint");
  Chart.defaults.borderColor = style.getPropertyValue("--line");
  charts[id] ??= new Chart($(id).querySelector("canvas"), {
    type: "bar",
    options: {
      animation: false,
      maintainAspectRatio: false,
      layout: {padding: {right: moreScales.share ? 0 : AXIS_WIDTH}},
      interaction: {mode: "index", intersect: false},
      datasets: {bar: {categoryPercentage: 1, maxBarThickness: 48}},
      plugins: {legend: {align: "end", labels: {boxWidth: 12}}},
      scales: {
        x: {stacked: true, grid: {display: false}, ticks: {maxRotation: 0, autoSkipPadding: 24, sampleSize: 20}},
        y: {stacked: true, beginAtZero: true, ticks: {precision: 0, format: {notation: "compact"}}, afterFit},
        ...moreScales,
      },
    },
  });
  const {data} = charts[id];
  data.labels = labels;
  // Chart.js knows by the objects which series the user has hidden.
  data.datasets = datasets.map((set) => Object.assign(data.datasets.find(({label}) => label === set.label) ?? {}, set));
  charts[id].update();
}

function drawPeople(rows, starts, labels, unit) {
  const series = (value) => sums(rows, starts, unit, value);
  const sum = (field) => rows.reduce((all, row) => all + row[field], 0);
  const masked = series((row) => row.people_with_mask);
  const share = series((row) => row.people_total).map((all, i) => all ? Math.round(1000 * masked[i] / all) / 10 : null);
  const caption = `${sum("people_total").toLocaleString()} counted in ${plural(sum("periods"), "report")}: ` +
    `${sum("people_with_mask").toLocaleString()} with a mask, ${sum("people_without_mask").toLocaleString()} without`;
  const hidden = series((row) => row.people_total - row.people_with_mask - row.people_without_mask);
  const blue = "#3b82d6";
  draw("people", rows.length ? caption : "", labels, [
    {label: "Mask %", data: share, type: "line", yAxisID: "share", borderColor: blue, backgroundColor: blue,
     borderWidth: 1.5, pointRadius: 2, clip: 4},
    {label: "With a mask", data: masked, backgroundColor: "#4caf72"},
    {label: "Without", data: series((row) => row.people_without_mask), backgroundColor: "#e0605a"},
    {label: "Not visible", data: hidden, backgroundColor: "#e3c04f"},
  ], {share: {
    position: "right", min: 0, max: 100, grid: {display: false}, ticks: {callback: (value) => `${value}%`}, afterFit,
  }});
}

function drawEvents(rows, starts, labels, unit) {
  const kinds = [...new Set(rows.map((row) => row.kind))].sort();
  const count = rows.reduce((all, row) => all + row.count, 0);
  draw("events", count ? plural(count, "event") : "", labels, kinds.map((kind, i) => ({
    label: kind.replaceAll("_", " "),
    data: sums(rows.filter((row) => row.kind === kind), starts, unit, (row) => row.count),
    backgroundColor: EVENT_COLOURS[i % EVENT_COLOURS.length],
  })));
}

function alertRow(alert) {
  const text = "people_total" in alert
    ? `${alert.people_without_mask} of ${alert.people_total} without a mask, ${alert.people_with_mask} with`
    : [alert.kind.replaceAll("_", " "), alert.name, alert.detail, alert.source && `camera ${alert.source}`]
      .filter(Boolean).join(" · ");
  return element("tr", {}, element("td", {className: "tight"}, dateText(alert.timestamp)), element("td", {}, text));
}

function show(totals, alerts, {from, to, unit}, note) {
  const starts = unit ? startsBetween(from, to, unit) : [];
  const format = new Intl.DateTimeFormat([], UNITS[unit]?.format);
  const labels = starts.map((start) => format.format(start * 1000));
  const type = $("type").value;
  drawPeople(totals.people.filter((row) => !type || row.statistic_type === type), starts, labels, unit);
  drawEvents(totals.events, starts, labels, unit);
  $("history-note").textContent = note;
  $("history-note").hidden = !$("people").hidden || !$("events").hidden;
  const rows = alerts.map(alertRow);
  if (alerts.length === 0) rows.push(noteRow("None."));
  if (alerts.length === MOST_ALERTS) rows.push(noteRow("For older ones, choose an earlier period."));
  fill($("alerts"), rows);
}

async function load() {
  const question = ++latest;
  const {device, now} = last;
  try {
    const period = chosenPeriod(now);
    const query = `timestampfrom=${period.from}&timestampto=${period.to}`;
    const [totals, alerts] = await Promise.all([
      call(pathOf(device, `totals?${query}&step=${UNITS[period.unit].step}`)),
      call(pathOf(device, `alerts?${query}&limit=${MOST_ALERTS}`)),
    ]);
    if (question !== latest) return;
    show(totals, alerts, period, "Nothing was reported in this period.");
    last.due = now + (period.to - period.from) / 10000;  // A long period costs more to sum, and changes less.
  } catch (error) {
    if (question === latest) show({people: [], events: []}, [], {}, error.message);
  }
}

/** `now` is by the hub's clock. */
export async function showHistory(device, now) {
  const due = last?.device.id === device.id ? last.due : 0;
  last = {device, now, due};
  if (now >= due) await load();
}

$("period").onchange = () => {
  $("dates").hidden = $("span").value !== "";
  const local = (date) => new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  $("from").value ||= local(new Date((last.now - 86400) * 1000));
  $("to").value ||= local(new Date((last.now + 60) * 1000));
  load();
};
