// Names and reasons come from strangers, so all text goes in as text nodes, and none reaches Plotly.
"use strict";

const POLL_MS = 1000;
const $ = (id) => document.getElementById(id);
let run = null, rows = 25, timer = 0, request = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const whole = (value) => Math.round(value).toLocaleString("en");
const rough = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3, notation: value < 1e4 ? "standard" : "compact" });

function exact(value) {
  if (value === null) return "–";
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential(3) : String(Number(value.toPrecision(5)));
}

function bytes(count) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${rough(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

function duration(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${whole(seconds / 86400)} days`;
}

const rate = (perSecond) =>
  perSecond >= 0.5 ? `${rough(perSecond)}/s` : perSecond >= 0.01 ? `${rough(perSecond * 60)}/min` : `${rough(perSecond * 3600)}/h`;

function tile(id, value, note) {
  $(id).textContent = value;
  $(`${id}-note`).textContent = note;
}

function showSummary() {
  document.title = `${run.name} · ${run.state} · seedswarm`;
  $("name").textContent = run.name;
  $("state").textContent = run.state;
  $("state").className = `pill ${run.state}`;
  $("reason").textContent = run.reason === run.state ? "" : run.reason;
  $("done").hidden = run.done === null;
  $("done").value = run.done ?? 0;
  const { stop, pace, states } = run;
  tile("generation", whole(run.generation), stop.generations ? `of ${whole(stop.generations)}` : `${rough(run.evaluations)} evaluations`);
  const lossNote = run.compares ? "this run only compares" : `${whole(run.parameters)} parameters`;
  tile("loss", exact(run.loss), "loss" in stop ? `stops at ${exact(stop.loss)}` : lossNote);
  tile("pace", pace ? rate(pace.generations) : "–", pace ? `${rate(pace.evaluations)} evaluations` : `${rough(run.evaluations)} evaluations`);
  tile("left", run.seconds_left === null ? "–" : duration(run.seconds_left), `${duration(run.seconds)} ${run.state === "finished" ? "in all" : "so far"}`);
  const others = ["trusted", "probation", "banned"].filter((state) => states[state]);
  tile("online", whole(run.online), others.map((state) => `${whole(states[state])} ${state}`).join(", "));
  tile("bytes", bytes(run.message_bytes), `parameters would be ${bytes(run.parameter_bytes)}`);
}

// Untouched while nothing has changed, so that a selection or an open menu survives the next poll.
const shown = new Map();
function fill(id, items, make) {
  const state = JSON.stringify(items);
  if (shown.get(id) !== state) $(id).replaceChildren(...items.map(make));
  shown.set(id, state);
}

function leaderItem(node) {
  const item = element("li", "", element("bdi", "", node.name), whole(node.checked));
  item.style.setProperty("--share", `${(100 * node.checked) / run.leaders[0].checked}%`);
  return item;
}

function eventItem([seconds, text]) {
  const time = new Date(1000 * seconds), today = time.toDateString() === new Date().toDateString();
  const when = today ? time.toLocaleTimeString("en-GB") : time.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return element("li", "", element("time", "dim", when), element("span", "", text));
}

function nodeRow(node) {
  const notes = [node.relay && "relay", node.vouched && "vouched for", !node.online && node.state !== "banned" && "offline"].filter(Boolean);
  const reason = node.reason ? element("div", "dim reason", node.reason) : "";
  return element(
    "tr", node.online ? "" : "offline",
    element("td", "", element("bdi", "", node.name), " ", element("span", "dim", notes.join(", ")), reason),
    element("td", "", element("span", `pill ${node.state}`, node.state)),
    element("td", "number", node.busy_seconds ? rate(node.evaluations / node.busy_seconds) : "–"),
    element("td", "number wide", whole(node.evaluations)),
    element("td", "number wide", bytes(node.message_bytes)),
  );
}

function showLists() {
  fill("leaders", run.leaders, leaderItem);
  fill("events", run.events, eventItem);
  fill("nodes", run.nodes, nodeRow);
  $("shown").textContent = `${whole(run.nodes.length)} of ${whole(run.nodes_found)}. Speed is evaluations while at work.`;
  $("more").hidden = run.nodes.length >= run.nodes_found;
  $("report").hidden = !run.figure;
  $("losses").hidden = run.compares;
  $("report-title").textContent = run.compares ? "Parameters" : "Report";
  fill("figure", Object.keys(run.report), (name) => new Option(name, name));
  for (const option of $("figure").options) option.text = `${option.value}: ${exact(run.report[option.value])}`;
  $("figure").value = run.figure;
  $("curve-note").textContent = run.curve_width > 1 ? `mean and range of each ${whole(run.curve_width)} generations` : "";
}

function chart(id, traces, logScale) {
  const style = getComputedStyle(document.body), color = (name) => style.getPropertyValue(`--${name}`).trim();
  const axis = { gridcolor: color("line"), zeroline: false, automargin: true, fixedrange: true, ticklabelstandoff: 4 };
  Plotly.react(id, traces(color), {
    margin: { l: 8, r: 8, t: 8, b: 8 }, showlegend: false, hovermode: "x", dragmode: false,
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: color("dim"), family: style.fontFamily, size: 12 },
    xaxis: { ...axis, showgrid: false, range: [0, Math.max(run.generation, 4)], title: { text: "generation", standoff: 6 } },
    yaxis: { ...axis, type: logScale ? "log" : "linear", tickformat: logScale ? "~g" : "", dtick: logScale ? decades() : undefined },
  }, { displayModeBar: false, responsive: true });
}

const column = (points, index) => points.map((point) => point[index]);

function decades() {
  const span = Math.log10(Math.max(...column(run.curve, 3)) / Math.min(...column(run.curve, 2)));
  return Math.ceil(span / 6);
}

function showCharts() {
  if (!run || !window.Plotly) return;
  const line = (points, index, color, more) => ({
    x: column(points, 0), y: column(points, index), mode: points.length > 30 ? "lines" : "lines+markers", cliponaxis: false,
    line: { color, width: 1.75 }, hovertemplate: "%{y:.5~g}<extra></extra>", ...more,
  });
  const edge = { line: { width: 0 }, hoverinfo: "skip", hovertemplate: undefined };
  if (!run.compares) chart("loss-chart", (color) => [
    ...(run.curve_width > 1
      ? [line(run.curve, 2, "", edge), line(run.curve, 3, "", { ...edge, fill: "tonexty", fillcolor: `${color("blue")}33` })]
      : []),
    line(run.curve, 1, color("blue")),
  ], run.log_scale);
  if (run.figure) chart("report-chart", (color) => [line(run.figure_curve, 1, color("green"))], false);
}

async function poll() {
  clearTimeout(timer);
  const mine = ++request;
  const query = new URLSearchParams({ rows, find: $("find").value, figure: $("figure").value });
  const fresh = document.hidden ? run : await fetch(`status.json?${query}`, { signal: AbortSignal.timeout(30000) })
    .then((response) => response.json())
    .catch(() => null);
  if (mine !== request) return;
  timer = setTimeout(poll, POLL_MS);
  $("lost").hidden = Boolean(fresh) || ["finished", "failed"].includes(run?.state);
  if (!fresh || fresh === run) return;
  const resized = Boolean(fresh.figure) !== Boolean(run?.figure);
  run = fresh;
  showSummary();
  showLists();
  showCharts();
  // The report's chart takes half of the loss's room.
  if (resized) dispatchEvent(new Event("resize"));
}

$("plotly").addEventListener("load", showCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showCharts);
document.addEventListener("visibilitychange", poll);
$("find").addEventListener("input", poll);
$("figure").addEventListener("change", poll);
$("more").addEventListener("click", () => { rows *= 4; poll(); });
poll();
