// The run's answer: its values, its residuals, the loss against each parameter, and the evaluations that failed.

import { linear, ofColumn, ofLosses } from "./axes.js";
import { $, changed, element, fill, write } from "./dom.js";
import { dotChart } from "./dots.js";
import { counted, measured, precise, whole } from "./format.js";
import { showValues } from "./values.js";

/** @import { Answer, Axis, Cause, Column, Dot, Points, Status, Value } from "./types.js" */

// Of more than so many parameters, only the first few are shown until the viewer asks for all.
const MANY = 20, FEW = 5;
// Failures have no loss, so they lie in a row this far above the chart.
const FAILED_HEIGHT = 1.09;
// More residuals than this are not joined by a line, unless they are extremes. Their line fills the band between them.
const JOINED = 400;

/** `answer` is null for a viewer who may not see it. @param {Status} run @param {Answer | null} answer @param {boolean} all */
export function showAnswer(run, answer, all) {
  const most = all || run.parameters <= MANY ? Infinity : FEW;
  if (answer) showValues(run, answer, most);
  else $("answer").hidden = true;
  showResiduals(answer?.residuals ?? null, run.residuals ?? 0);
  $("results").hidden = $("answer").hidden && $("fit").hidden;
  showPoints(answer?.points ?? null, most);
  showFailures(run, answer);
}

/** @param {Answer["residuals"]} residuals @param {number} count */
function showResiduals(residuals, count) {
  $("fit").hidden = !residuals;
  if (!changed("fit", residuals) || !residuals) return;
  const { values, indices, loss, generation } = residuals, reach = Math.max(...values.map(Math.abs)) || 1;
  const x = linear(1, count, 1), y = linear(-reach, reach);
  const dots = values.map((value, at) => {
    const number = (indices[at] ?? at) + 1;
    return { x: x.place(number), y: y.place(value), describe: () => `Residual ${whole(number)} is ${precise(value)}.` };
  });
  const isJoined = values.length <= JOINED || indices.length > 0;
  const chart = dotChart(x, y, { ...(isJoined && { joined: dots }), residual: dots }, (text) => write("fit-point", text));
  $("fit-chart").replaceChildren(chart);
  write("fit-source", `at generation ${whole(generation)}`);
  write("fit-point", "");
  const thinning = indices.length ? " Only the lowest and highest of each stretch are drawn." : "";
  write("fit-note", `How far the model is from each of ${counted(count, "measurement")}, in order. The root mean square is ${precise(Math.sqrt(loss / count))}.${thinning}`);
}

/** @param {Column[]} columns @param {Value[]} values */
const listed = (columns, values) =>
  columns.flatMap(({ name, is_fixed: isFixed }, index) => (isFixed ? [] : `${name}\u00a0=\u00a0${measured(values[index], null)}`)).join(", ");

/** @param {Points | null} points @param {number} most */
function showPoints(points, most) {
  const varied = points?.tried.length ? points.columns.filter((column) => !column.is_fixed) : [];
  $("points").hidden = !varied.length;
  if (!changed("points", [points, String(most)]) || !points || !varied.length) return;
  const { tried, failed, best } = points, y = ofLosses([...tried, ...(best ? [best] : [])].map(([loss]) => loss));
  $("scatters").replaceChildren(...varied.slice(0, most).map((column) => scatter(points, column, y)));
  write("tried-key", points.is_complete ? counted(tried.length, "point") : `a sample of ${counted(tried.length, "point")}`);
  $("best-key").hidden = !best;
  $("failed-key").hidden = !failed.length;
  $("all-points").hidden = varied.length <= most;
  write("all-points", `Show all ${whole(varied.length)}`);
}

/** @param {Points} points @param {Column} column @param {Axis} y */
function scatter({ columns, tried, failed, best }, column, y) {
  const index = columns.indexOf(column), x = ofColumn(column, [...tried.map(([, values]) => values), ...failed].map((values) => values[index]));
  /** @param {[number | null, Value[]]} point @returns {Dot} */
  const dot = ([loss, values]) => ({
    x: x.place(values[index]),
    y: loss === null ? FAILED_HEIGHT : y.place(loss),
    describe: () => `${loss === null ? "Failed" : `Loss ${precise(loss)}`} at ${listed(columns, values)}`,
  });
  const layers = { tried: tried.map(dot), failed: failed.map((values) => dot([null, values])), best: best ? [dot(best)] : [] };
  const caption = element("figcaption", "", element("bdi", "", column.name), column.log ? element("span", "dim", " (log scale)") : "");
  return element("figure", "", dotChart(x, y, layers, (text) => write("point", text)), caption);
}

/** @param {Status} run @param {Answer | null} answer */
function showFailures({ failures }, answer) {
  $("failures").hidden = !failures;
  write("failures-title", `${counted(failures, "evaluation")} failed`);
  const causes = answer?.causes ?? [], columns = answer?.points?.columns ?? [], grouped = answer?.failures_grouped ?? 0;
  fill("causes", causes, (cause) => causeItem(cause, columns));
  const others = grouped - causes.reduce((sum, { count }) => sum + count, 0);
  const notes = answer
    ? [grouped < failures && `These are the causes of the last ${whole(grouped)}.`, others && `${whole(others)} had other causes.`, "“seedswarm history DIR --points” lists them one by one."]
    : ["The model gave no result for some of the values that were tried. Only the run's owner sees why."];
  write("failures-note", notes.filter(Boolean).join(" "));
}

/** @param {Cause} cause @param {Column[]} columns */
function causeItem({ count, text, points }, columns) {
  const examples = points.map(({ generation, values }) => element("li", "", `generation ${whole(generation)}: ${listed(columns, values)}`));
  if (points.length && points.length < count) examples.push(element("li", "", `and ${whole(count - points.length)} more`));
  return element("li", "", element("strong", "", `${whole(count)} ×`), element("div", "", element("samp", "", text), element("ul", "dim", ...examples)));
}
