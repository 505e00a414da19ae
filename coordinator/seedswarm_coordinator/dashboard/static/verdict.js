// Says whether the search has converged and why, or else what will end the run.

import { $, write } from "./dom.js";
import { counted, duration, precise } from "./format.js";

/** @import { Status } from "./types.js" */

const OR = new Intl.ListFormat("en", { type: "disjunction" });

/** @param {Status} run */
export function showVerdict(run) {
  $("verdict").hidden = run.role !== "coordinator" || run.state === "failed";
  const [title, ...sentences] = verdict(run);
  write("verdict-title", title);
  write("verdict-text", sentences.filter(Boolean).join(" "));
  $("verdict").dataset.kind = run.converged ? "converged" : "open";
}

/** @param {Status} run @returns {string[]} */
function verdict(run) {
  const isOver = run.state === "finished";
  if (run.converged) {
    const ending = !isOver ? ends(run) : run.reason.endsWith(run.converged) ? "" : `The run has ${run.reason}.`;
    return ["Converged.", `The search can find nothing better: ${run.converged}.`, ending];
  }
  const blind = run.compares ? "It has no loss, so it cannot tell when it has converged." : run.noisy ? "Its loss is noisy, so it cannot tell when it has converged." : "";
  if (!isOver) return blind ? ["Searching.", blind, ends(run)] : ["Not converged yet.", ends(run)];
  return [blind ? "Finished." : "Finished, but not converged.", `The run has ${run.reason}.`, blind || "A longer run may find a lower loss."];
}

/** @param {Status} run */
function ends({ stop, converged, noisy, compares }) {
  const limits = [
    stop.converged && !(noisy || compares) && (converged ? "its last measurements are made" : "the search can find nothing better"),
    stop.loss !== undefined && `the loss falls to ${precise(stop.loss)}`,
    stop.generations !== undefined && `it reaches ${counted(stop.generations, "generation")}`,
    stop.evaluations !== undefined && `it has made ${counted(stop.evaluations, "evaluation")}`,
    stop.minutes !== undefined && `it has worked for ${duration(60 * stop.minutes)}`,
  ].flatMap((limit) => limit || []);
  return limits.length ? `The run ends when ${OR.format(limits)}.` : "The run goes on until its owner stops it.";
}
