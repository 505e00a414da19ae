// Draws a chart with Plotly. No stranger's text may reach it, since it reads markup.

import { $, changed } from "./dom.js";

// Stages that begin closer together than this are marked by their numbers alone.
const LABEL_PIXELS = 90;
// With a finger, a drag must scroll the page.
const HAS_MOUSE = !matchMedia("(pointer: coarse)").matches;

export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

export function line(x, y, text, colorName) {
  const mode = x.length > 30 ? "lines" : "lines+markers";
  return { x, y, text, mode, line: { color: color(colorName), width: 1.75 }, cliponaxis: false, hoverinfo: "text" };
}

// `onZoom` gets the first and last generation that the viewer dragged over, or two empty texts for all.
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
    hovermode: "closest",
    hoverdistance: -1,
    dragmode: HAS_MOUSE && "zoom",
    xaxis: { ...axis, ...wholeTicks, range: [...range], showgrid: false, tickformat: ",d", title: { text: "generation", standoff: 6 } },
    yaxis: { ...axis, ...yaxis, fixedrange: true },
    ...stageMarks(stages, range, chart.clientWidth),
  }, { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false });
  if (!isNew) return;
  chart.on("plotly_doubleclick", () => onZoom("", ""));
  chart.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
    if (from !== undefined) onZoom(Math.max(0, Math.floor(from)), Math.ceil(to));
  });
}

function stageMarks(stages, [first, last], pixels) {
  // Of several stages that begin at one generation, only the last did any work.
  const numbers = new Map(stages.map(({ generation }, index) => [generation, index + 2]));
  const marks = [...numbers].filter(([x]) => first <= x && x <= last);
  const crowded = marks.slice(1).some(([x], before) => (x - marks[before][0]) * pixels < LABEL_PIXELS * (last - first));
  const style = { color: color("dim"), width: 1, dash: "dot" }, word = crowded ? "" : "stage ";
  return {
    shapes: marks.map(([x]) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: style })),
    annotations: marks.map(([x, number]) => ({ x, yref: "paper", y: 1, yanchor: "bottom", showarrow: false, text: word + number })),
  };
}
