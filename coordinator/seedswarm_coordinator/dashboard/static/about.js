// What a stranger needs to know: what the run is for, how to help, and why the values are not shown.

import { $, write } from "./dom.js";
import { counted } from "./format.js";
import { hasEnded } from "./summary.js";

/** @import { Status } from "./types.js" */

/** @param {Status} run */
export function showAbout(run) {
  // The owner knows all this, and wants the answer first.
  const neighbour = run.is_local ? null : $("tiles");
  if ($("about").nextElementSibling !== neighbour) $("run").insertBefore($("about"), neighbour);
  write("purpose", purpose(run));
  write("helping", helping(run));
  $("hidden-values").hidden = run.sees_values || !run.has_values;
}

/** @param {Status} run */
function purpose({ parameters, has_values: hasValues, residuals, compares }) {
  const what = hasValues ? `the best values of ${counted(parameters, "parameter")}` : `the best ${counted(parameters, "parameter")} of a model`;
  const aim = residuals ? `, so that a model fits ${counted(residuals, "measurement")}` : compares ? ", by comparing two sets of them at a time" : "";
  const search = `This run is a search for ${parameters ? what : "the best parameters of a model"}${aim}.`;
  return `${search} That takes many tries, so volunteers lend their computers. Each computer that takes part is called a node.`;
}

/** @param {Status} run */
function helping(run) {
  if (run.state === "finished" || run.state === "failed") return "The run has ended, so it needs no more help.";
  if (hasEnded(run)) return "The run is not going on just now, so it needs no help until its owner starts it again.";
  if (run.link) return "To help, press “Help with this run”. Your browser then becomes a node for as long as you keep its tab open, and you install nothing.";
  return "To help, ask the run's owner for an invite. You will get a link to open, or a command to paste, and you can stop at any time.";
}
