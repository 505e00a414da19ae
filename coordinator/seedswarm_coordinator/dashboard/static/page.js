// Joins the parts of the page: what the viewer asks for goes to the coordinator, and its answer to each part.

import { showAbout } from "./about.js";
import { showAnswer } from "./answer.js";
import { showCharts } from "./charts.js";
import { Connection, getJson } from "./connection.js";
import { $ } from "./dom.js";
import { showLists } from "./lists.js";
import { showContact, showSummary } from "./summary.js";
import { showVerdict } from "./verdict.js";
import { Zoom } from "./zoom.js";

/** @import { Answer, Status } from "./types.js" */

/** @type {Status | null} */
let run = null;
/** @type {Answer | null} */
let answer = null;
let heardAt = new Date(), rows = 25, dragging = false, showsAll = false, fetchingAnswer = false;

const zoom = new Zoom(draw);
const query = () =>
  new URLSearchParams({
    rows: String(rows), find: $("find").value, figure: $("figure").value, quiet: String(!$("routine").checked), answer: "true",
  });
const connection = new Connection(query, show, showLost);

/** @param {Status} status */
export function show(status) {
  const isAnotherRun = run && run.identity !== status.identity;
  run = status;
  answer = run.answer ?? (run.sees_values && !isAnotherRun ? answer : null);
  if (run.answer_edition && run.answer_edition !== answer?.edition) fetchAnswer();
  if (isAnotherRun) zoom.reset();
  heardAt = new Date();
  showSummary(run, null);
  showAbout(run);
  showVerdict(run);
  showAnswer(run, answer, showsAll);
  showLists(run, $("find").value);
  enableQueries(true);
  $("run").hidden = false;
  draw();
}

async function fetchAnswer() {
  if (fetchingAnswer) return;
  fetchingAnswer = true;
  const fetched = /** @type {Answer | null} */ (await getJson("answer.json"));
  fetchingAnswer = false;
  // The run's last status may have brought a later one meanwhile.
  if (!fetched || !run?.sees_values || run.answer) return;
  answer = fetched;
  showAnswer(run, answer, showsAll);
}

function showLost() {
  if (run) showSummary(run, heardAt);
  else showContact(null, heardAt);
  enableQueries(false);
}

/**
 * These ask the coordinator, so without it they would show one thing under the name of another.
 * @param {boolean} enabled
 */
function enableQueries(enabled) {
  $("find").readOnly = !enabled;
  for (const control of [$("figure"), $("routine"), $("more"), $("find-rank")]) control.disabled = !enabled;
}

function draw() {
  if (run && !dragging && !document.hidden) showCharts(run, zoom);
}

// The address keeps the search, so that volunteers can bookmark their own rows.
function find() {
  history.replaceState(null, "", $("find").value ? `?${new URLSearchParams({ find: $("find").value })}` : location.pathname);
  connection.poll();
}

/** @param {EventTarget} target @param {Record<string, () => void>} handlers */
function listen(target, handlers) {
  for (const [kind, handler] of Object.entries(handlers)) target.addEventListener(kind, handler);
}

listen($("plotly"), { load: draw });
listen($("scale"), { change: draw });
listen($("find"), { input: find });
listen($("find-rank"), { click: () => $("find").focus() });
for (const id of ["figure", "routine"]) listen($(id), { change: () => connection.poll() });
for (const id of ["all-values", "all-points"]) listen($(id), { click: showAllParameters });
listen($("more"), { click: () => { rows *= 4; connection.poll(); } });
listen(matchMedia("(prefers-color-scheme: dark)"), { change: draw });
listen(document, { visibilitychange: () => { draw(); connection.poll(); } });
// A chart that moved during a drag would zoom on other generations than were meant.
for (const chart of document.querySelectorAll(".chart")) listen(chart, { pointerdown: () => { dragging = true; } });
listen(window, { resize: draw, pointercancel: endDrag, pointerup: endDrag, contextmenu: endDrag });

function showAllParameters() {
  showsAll = true;
  if (run) showAnswer(run, answer, showsAll);
}

function endDrag() {
  dragging = false;
}

$("find").value = new URLSearchParams(location.search).get("find") ?? "";
connection.poll();
