// The table of the best values, each with its range and its standard error.

import { ofColumn } from "./axes.js";
import { $, element, fill, write } from "./dom.js";
import { brief, measured, precise, twoDigits, whole } from "./format.js";

/** @import { Answer, Status, ValueRow } from "./types.js" */

const BOUNDS = { lower: "on its lower bound", upper: "on its upper bound", edge: "at the edge of where the model works" };

/** Of more rows than `most`, only those with a warning are shown. @param {Status} run @param {Answer} answer @param {number} most */
export function showValues(run, answer, most) {
  const { rows, loss, generation } = answer;
  $("answer").hidden = !rows.length;
  const isOver = run.state === "finished";
  write("answer-title", loss === null ? (isOver ? "Final values" : "Latest values") : isOver ? "Best values" : "Best values so far");
  write("answer-source", `${loss === null ? "" : `loss ${precise(loss)}, `}at generation ${whole(generation)}`);
  const shown = rows.filter((row, index) => index < most || warning(row));
  fill("values", shown, valueRow);
  $("all-values").hidden = shown.length === rows.length;
  write("all-values", `Show all ${whole(rows.length)}`);
  fill("remarks", remarks(run, answer), (text) => element("li", "", text));
}

/** @param {ValueRow} row */
function warning({ bound, is_undetermined: isUndetermined }) {
  return isUndetermined ? "the data does not determine it" : bound ? BOUNDS[bound] : "";
}

/** @param {ValueRow} row */
function valueRow(row) {
  const value = element("strong", "", measured(row.value, row.stderr));
  value.title = String(row.value);
  const error = element("span", "dim", row.stderr === null ? "" : ` ± ${twoDigits(row.stderr)}`);
  const name = element("th", "", element("bdi", "", row.name));
  name.scope = "row";
  const note = warning(row) && element("div", "warning", warning(row));
  return element("tr", "", name, element("td", "value", value, error, note), element("td", "range", range(row)));
}

/** @param {ValueRow} row */
function range(row) {
  const { low, high, log, choices, value, stderr } = row;
  if (row.is_fixed) return element("span", "dim", "fixed");
  if (choices) return element("div", "choices", ...choices.map((choice) => element("span", choice === value ? "chosen" : "dim", String(choice))));
  if (low === null || high === null || typeof value !== "number") {
    return element("span", "dim", low !== null ? `at least ${brief(low, 6)}` : high !== null ? `at most ${brief(high, 6)}` : "no bounds");
  }
  const { place } = ofColumn(row, []), track = element("span", `track ${warning(row) ? "warning" : ""}`);
  const places = { at: value, from: Math.max(low, value - (stderr ?? 0)), to: value + (stderr ?? 0) };
  for (const [name, each] of Object.entries(places)) track.style.setProperty(`--${name}`, `${100 * place(each)}%`);
  const ends = [brief(low, 6), log ? "log scale" : "", brief(high, 6)].map((text) => element("span", "", text));
  return element("div", "bar", track, element("div", "ends dim", ...ends));
}

/** @param {Status} run @param {Answer} answer */
function remarks(run, { rows, correlations, is_read: isRead }) {
  const hasErrors = rows.some(({ stderr }) => stderr !== null), isJudged = hasErrors || rows.some((row) => row.is_undetermined);
  const missing = run.state === "finished"
    ? "There are no standard errors. They need a parameter that varies smoothly, and the default search at a minimum, which a limit or a noisy model may prevent."
    : "Standard errors are measured when the run ends.";
  return [
    !isRead && "The run's history is still being read.",
    hasErrors && "± is one standard error.",
    run.residuals && !isJudged && missing,
    rows.some(({ bound }) => bound === "lower" || bound === "upper") && "A better value may lie beyond a bound. Widen that range if it makes sense.",
    ...correlations.map(([one, other, size], place) =>
      `${one} and ${other} have a correlation of ${size.toFixed(3)}${place ? "" : ", so one can make up for the other"}.`),
  ].flatMap((text) => text || []);
}
