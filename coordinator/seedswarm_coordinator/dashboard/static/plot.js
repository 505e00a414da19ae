// Draws a chart with Plotly. No stranger's text may reach it, since it reads markup.

import { $, changed } from "./dom.js";

/** @import { Frame, Span, Stage, Trace } from "./types.js" */

// Stages that begin closer together than this are marked by their numbers alone.
const LABEL_PIXELS = 90;
// With a finger, a drag must scroll the page.
const HAS_MOUSE = !matchMedia("(pointer: coarse)").matches;

/** @param {string} name */
export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** @param {number[]} x @param {(number | null)[]} y @param {string[]} text @param {string} colorName @returns {Trace} */
export function line(x, y, text, colorName) {
  const mode = x.length > 30 ? "lines" : "lines+markers";
  return { x, y, text, mode, line: { color: color(colorName), width: 1.75 }, cliponaxis: false, hoverinfo: "text" };
}

/**
 * `onZoom` gets the first and last generation that the viewer dragged over, or two empty texts for all.
 * @param {"loss-chart" | "report-chart"} id
 * @param {Trace[]} traces
 * @param {Frame & { yaxis: Partial<Plotly.LayoutAxis> }} frame
 */
export function plot(id, traces, { yaxis, range, stages, onZoom }) {
  const chart = $(id), isNew = !chart.on;
  if (!changed(id, [traces, yaxis, range, stages, chart.clientWidth])) return;
  const axis = { gridcolor: color("line"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const wholeTicks = range[1] - range[0] < 10 && { dtick: Math.ceil((range[1] - range[0]) / 5) };
  Plotly.react(chart, traces, {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 8, r: 16, t: 20, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: color("dim"), family: getComputedStyle(document.body).fontFamily, size: 12 },
    hoverlabel: { bgcolor: color("card"), bordercolor: color("dim"), font: { color: color("ink") } },
    showlegend: false,
    // A finger has taps.js instead.
    hovermode: HAS_MOUSE && "closest",
    hoverdistance: -1,
    dragmode: HAS_MOUSE && "zoom",
    xaxis: { ...axis, ...wholeTicks, range: [...range], showgrid: false, tickformat: ",d", title: { text: "generation", standoff: 6 } },
    yaxis: { ...axis, ...yaxis, fixedrange: true },
    ...stageMarks(stages, range, chart.clientWidth),
  }, { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false });
  if (!isNew) return;
  chart.on("plotly_doubleclick", () => onZoom("", ""));
  chart.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
    if (from !== undefined && to !== undefined) onZoom(Math.max(0, Math.floor(from)), Math.ceil(to));
  });
}

/** @param {Stage[]} stages @param {Span} range @param {number} pixels @returns {Partial<Plotly.Layout>} */
function stageMarks(stages, [first, last], pixels) {
  // Of several stages that begin at one generation, only the last did any work.
  const numbers = new Map(stages.map(({ generation }, index) => [generation, index + 2]));
  const marks = [...numbers].filter(([x]) => first <= x && x <= last);
  const crowded = marks.slice(1).some(([x], before) => (x - marks[before][0]) * pixels < LABEL_PIXELS * (last - first));
  /** @type {Partial<Plotly.ShapeLine>} */
  const style = { color: color("dim"), width: 1, dash: "dot" };
  const word = crowded ? "" : "stage ";
  return {
    shapes: marks.map(([x]) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: style })),
    annotations: marks.map(([x, number]) => ({ x, yref: "paper", y: 1, yanchor: "bottom", showarrow: false, text: word + number })),
  };
}
