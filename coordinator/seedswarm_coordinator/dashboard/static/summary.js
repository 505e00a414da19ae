// The top of the page: the run's state, and its main figures.

import { $, fill, tile, write } from "./dom.js";
import { bytes, counted, duration, moment, precise, rate, rough, whole } from "./format.js";

/** @import { Status, Tile } from "./types.js" */

/** @param {Status} run */
export const hasEnded = (run) => ["finished", "failed", "stopped"].includes(run.state);

/**
 * `lostAt` is the time of the last answer, if the coordinator no longer gives any.
 * @param {Status} run
 * @param {Date | null} lostAt
 */
export function showSummary(run, lostAt) {
  const unknown = Boolean(lostAt) && !hasEnded(run);
  const isInVerdict = run.activity === "finished" && run.role === "coordinator";
  showState(run, unknown ? "no contact" : run.activity, unknown || isInVerdict ? "" : run.reason);
  showContact(run, lostAt);
  const live = !unknown && !hasEnded(run) && run.activity !== "stuck";
  const tiles = [generation(run), loss(run), pace(run, live)];
  if (run.role !== "node") tiles.push(time(run, live), volunteers(run, live), messages(run));
  fill("tiles", tiles, tile);
}

/** @param {Status | null} run @param {Date | null} lostAt */
export function showContact(run, lostAt) {
  $("lost").hidden = !lostAt;
  $("lost").className = run && hasEnded(run) ? "dim" : "warning";
  if (!lostAt) return;
  if (!run) write("lost", "The coordinator does not answer.");
  else if (hasEnded(run)) write("lost", "The coordinator has closed. Its owner can show the run again with “seedswarm watch”.");
  else write("lost", `The coordinator has not answered since ${moment(lostAt)}. This is the last that it said.`);
}

/** @param {Status} run @param {string} activity @param {string} reason */
function showState(run, activity, reason) {
  // A reason such as "waiting for nodes" already names the state.
  const label = reason.startsWith(activity) ? reason : activity;
  document.title = `${label} · ${run.name} · seedswarm`;
  write("name", run.name);
  write("description", run.description);
  $("help").hidden = !run.link || activity === "no contact";
  $("help").setAttribute("href", run.link);
  write("state", label);
  write("reason", label === reason ? "" : reason);
  $("state").dataset.state = $("done").dataset.state = activity;
  $("done").hidden = run.done === null;
  $("done").value = run.done ?? 0;
}

/** @param {Status} run */
function generation({ generation, stop }) {
  const note = stop.generations ? `of ${"loss" in stop ? "at most " : ""}${whole(stop.generations)}` : "steps of the search";
  return { id: "generation", title: "Generation", value: whole(generation), note };
}

/** @param {Status} run */
function loss({ loss, loss_generation, generation, best, stop, compares, parameters }) {
  if (compares) return { id: "loss", title: "Parameters", value: whole(parameters), note: "no loss: this run only compares" };
  const notes = [
    loss_generation !== null && loss_generation !== generation && `at generation ${whole(loss_generation)}`,
    best && !(loss !== null && loss <= best.loss) && `best ${precise(best.loss)}, at generation ${whole(best.generation)}`,
    best && best.samples > 1 && `a mean of ${whole(best.samples)} fresh samples`,
    stop.loss !== undefined && `stops at ${precise(stop.loss)}`,
  ].filter(Boolean);
  const note = notes.join("; ") || "lower is better";
  return { id: "loss", title: "Loss", value: precise(loss), note };
}

/** @param {Status} run @param {boolean} live */
function pace({ pace, evaluations, stop, virtual }, live) {
  if (live && pace) {
    const title = virtual ? "Virtual pace" : "Pace";
    return { id: "pace", title, value: rate(pace.evaluations), note: `evaluations, and ${rate(pace.generations)} generations` };
  }
  const value = evaluations < 1e9 ? whole(evaluations) : rough(evaluations);
  return { id: "evaluations", title: "Evaluations", value, note: stop.evaluations ? `of ${whole(stop.evaluations)}` : "tries of the model" };
}

/** @param {Status} run @param {boolean} live */
function time({ seconds, seconds_left: left, stop, virtual }, live) {
  const kind = virtual ? "Virtual time" : "Time";
  if (live && left !== null) {
    const title = "loss" in stop ? `${kind} left, at most` : `${kind} left`;
    return { id: "left", title, value: duration(left), note: `${duration(seconds)} so far` };
  }
  return { id: "time", title: `${kind} at work`, value: duration(seconds), note: stop.minutes ? `of ${duration(60 * stop.minutes)}` : "" };
}

/**
 * The figure and its note count the same nodes: those online, or else all that ever joined.
 * @param {Status} run
 * @param {boolean} live
 */
function volunteers(run, live) {
  const { anchor, trusted, probation, banned } = live ? run.states_online : run.states;
  const kinds = Object.entries({ trusted, "on probation": probation, banned }).filter(([, count]) => count);
  const notes = [kinds.map(([kind, count]) => `${whole(count)} ${kind}`).join(", "), anchor && `plus ${counted(anchor, "anchor")}`];
  const title = live ? "Volunteers online" : "Volunteers in all";
  return { id: "online", title, value: whole(trusted + probation + banned), note: notes.filter(Boolean).join(", ") };
}

/** @param {Status} run */
function messages(run) {
  const isSaving = run.parameter_bytes > run.message_bytes;
  const note = isSaving ? `sending parameters would add ${bytes(run.parameter_bytes)}` : "to and from nodes";
  return { id: "bytes", title: "Data sent", value: bytes(run.message_bytes), note };
}
