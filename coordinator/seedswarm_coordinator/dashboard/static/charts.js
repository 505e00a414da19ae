// The charts of the loss and of the report.

import { $, fill, write } from "./dom.js";
import { precise, whole } from "./format.js";
import { color, line, plot } from "./plot.js";
import { LINEAR, scale, suitable } from "./scales.js";
import { Taps } from "./taps.js";

/** @import { Curves, Frame, LossPoint, Point, Span, Status, Trace } from "./types.js" */
/** @import { Zoom } from "./zoom.js" */

const lossTaps = new Taps("loss-chart", "loss-tap"), figureTaps = new Taps("report-chart", "report-tap");

/** @param {Status} run @param {Zoom} zoom */
export function showCharts(run, zoom) {
  const hasCurve = run.curve.length > 0, { range, detail } = zoom.of(run);
  $("losses").hidden = run.compares && Boolean(run.figure);
  $("report").hidden = !run.figure && run.report_error_generation === null;
  $("report-chart").hidden = $("figure").hidden = !run.figure;
  $("loss-chart").hidden = $("scale").hidden = !hasCurve;
  $("no-loss").hidden = hasCurve;
  write("no-loss", run.compares ? "This run compares sets of parameters with each other, so it has no loss." : "No loss has been measured.");
  $("zoom").hidden = !hasCurve && !run.figure;
  showFigureMenu(run);
  showReportNote(run);
  if (!window.Plotly) return;
  /** @type {Frame} */
  const frame = { range, stages: run.stages, onZoom: (from, to) => zoom.choose(from, to), redraw: () => showCharts(run, zoom) };
  if (hasCurve) showLoss(run, detail, frame);
  else write("curve-note", "");
  if (run.figure) showFigure(run, detail, frame);
  else write("figure-note", "");
}

/** @param {Status} run */
function showFigureMenu(run) {
  write("report-title", run.compares ? "Parameters" : "Report");
  fill("figure", Object.keys(run.report), (name) => new Option(name, name));
  for (const option of $("figure").options) {
    const text = run.report_error_generation === null ? `${option.value}: ${precise(run.report[option.value])}` : option.value;
    if (option.text !== text) option.text = text;
  }
  if ($("figure").value !== run.figure) $("figure").value = run.figure;
}

/** @param {Status} run */
function showReportNote({ report_generation: at, report_error: error, report_error_generation: failedAt }) {
  const failure = failedAt !== null && `The report failed at generation ${whole(failedAt)}${error ? `: ${error}` : ""}.`;
  const source = at !== null && (failure ? `Its last figures are from generation ${whole(at)}.` : `The owner's own figures, last measured at generation ${whole(at)}.`);
  write("report-note", [failure, source].filter(Boolean).join(" "));
  $("report-note").classList.toggle("warning", Boolean(failure));
}

/**
 * The mark on the point that was tapped, if that is in view.
 * @param {Taps} taps
 * @param {Span} range
 * @param {(value: number) => number} height
 * @returns {Trace[]}
 */
function tapMark({ picked }, [first, last], height) {
  if (!picked || picked.x < first || picked.x > last) return [];
  const marker = { symbol: "circle-open", size: 13, color: color("ink"), line: { width: 2 } };
  return [{ x: [picked.x], y: [height(picked.value)], mode: "markers", marker, cliponaxis: false, hoverinfo: "skip" }];
}

/**
 * The points of a status or a zoom, each with the generations that it stands for.
 * @param {Curves} curves
 * @returns {LossPoint[]}
 */
function pointsOf({ curve, curve_width: width, generation }) {
  return curve.map(([x, mean, low, high]) => {
    // Only the loss on which a run stopped belongs to its very last generation.
    const first = x === generation ? x : width * Math.floor(x / width);
    return { x, mean, low, high, first, last: x === generation ? x : Math.min(first + width, generation) - 1 };
  });
}

/**
 * The points within the range: the detail's, and the whole run's for what came after that was fetched.
 * @template {Point} P
 * @param {Span} range
 * @param {P[]} points
 * @param {P[] | null} detail
 */
function within([first, last], points, detail) {
  const fine = detail ?? [], after = fine.at(-1)?.last ?? -1;
  return [...fine, ...points.filter((point) => point.first > after)].filter(({ x }) => first <= x && x <= last);
}

/** @param {Point & { low?: number, high?: number }} point */
function describe({ first, last, mean, low, high }) {
  if (first === last) return `generation ${whole(first)}: ${mean}`;
  return `generations ${whole(first)} to ${whole(last)}<br>mean ${precise(mean)}<br>from ${precise(low ?? null)} to ${precise(high ?? null)}`;
}

/** @param {Status} run @param {Curves | null} detail @param {Frame} frame */
function showLoss(run, detail, frame) {
  const all = pointsOf(run), points = within(frame.range, all, detail && pointsOf(detail));
  const automatic = suitable(all, run.log_scale), name = $("scale").value || automatic;
  const option = /** @type {HTMLOptionElement} */ ($("scale").querySelector(`[value=${automatic}]`));
  write("automatic", `auto: ${option.text}`);
  const { height, isOff, key, axis } = scale(name, points, Math.min(...all.map(({ low }) => low)));
  const x = points.map(({ x }) => x);
  /** @param {"low" | "mean" | "high"} field */
  const heights = (field) => points.map((point) => height(point[field]));
  const off = points.filter(({ low }) => isOff(low)), width = (detail ?? run).curve_width;
  /** @type {Trace} */
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  /** @type {Trace[]} */
  const band = [{ ...edge, y: heights("low") }, { ...edge, y: heights("high"), fill: "tonexty", fillcolor: `${color("blue")}33` }];
  /** @type {Trace} */
  const marks = {
    x: off.map(({ x }) => x), y: off.map(({ low }) => height(low)), mode: "markers", cliponaxis: false, hoverinfo: "skip",
    marker: { symbol: "triangle-down", size: 9, color: color("blue") },
  };
  lossTaps.follow(run.identity, points, frame.range, frame.redraw);
  const extras = [...(width > 1 ? band : []), ...(off.length ? [marks] : []), ...tapMark(lossTaps, frame.range, height)];
  const traces = [...extras, line(x, heights("mean"), points.map(describe), "blue")];
  plot("loss-chart", traces, { ...frame, yaxis: { ...axis, visible: points.length > 0 } });
  const notes = [
    !points.length && (detail ? "No loss in these generations" : "These generations have not been fetched"),
    points.length && width > 1 && `Mean and range of each ${whole(width)} generations; zoom for exact values`,
    off.length && key,
  ];
  write("curve-note", notes.filter(Boolean).join(". "));
}

/** @param {Status} run @param {Curves | null} detail @param {Frame} frame */
function showFigure(run, detail, frame) {
  /** @param {Curves} curves */
  const read = ({ figure_curve: curve }) => curve.map(([x, value]) => ({ x, first: x, last: x, mean: value }));
  const points = within(frame.range, read(run), detail && read(detail));
  const trace = line(points.map(({ x }) => x), points.map(({ mean }) => mean), points.map(describe), "green");
  const visible = points.some(({ mean }) => mean !== null);
  figureTaps.follow(run.identity + run.figure, points, frame.range, frame.redraw);
  plot("report-chart", [...tapMark(figureTaps, frame.range, LINEAR.height), trace], { ...frame, yaxis: { ...LINEAR.axis, visible } });
  write("figure-note", visible ? "" : "No value in these generations");
}
