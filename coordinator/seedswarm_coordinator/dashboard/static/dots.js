// A small chart of dots. It is plain SVG, since a page may have dozens, and its labels are a stranger's text.

import { element } from "./dom.js";

/** @import { Axis, Dot } from "./types.js" */

const SVG = "http://www.w3.org/2000/svg", SIZE = 1000;

/**
 * `layers` are drawn in order, each with its name as its class. `onPoint` gets the text of the dot under the pointer.
 * @param {Axis} x
 * @param {Axis} y
 * @param {Record<string, Dot[]>} layers
 * @param {(text: string) => void} onPoint
 */
export function dotChart(x, y, layers, onPoint) {
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("viewBox", `0 0 ${SIZE} ${SIZE}`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.append(path("grid", y.ticks.map(([place]) => `M0 ${height(place)}H${SIZE}`).join("")));
  for (const [name, dots] of Object.entries(layers)) picture.append(path(name, name === "joined" ? line(dots) : marks(dots)));
  const area = element("div", "area", picture, ...labels(x, "x"), ...labels(y, "y"));
  const pointer = picture.appendChild(path("pointed", "")), all = Object.values(layers).flat().reverse();
  /** @param {PointerEvent} event */
  const point = (event) => {
    const dot = nearest(all, picture.getBoundingClientRect(), event);
    pointer.setAttribute("d", marks([dot]));
    onPoint(dot.describe());
  };
  for (const kind of /** @type {const} */ (["pointermove", "pointerdown"])) area.addEventListener(kind, point);
  area.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && pointer.setAttribute("d", ""));
  return element("div", "dots", area);
}

/** @param {number} place */
const height = (place) => Math.round(SIZE * (1 - place));

/** @param {Dot} dot */
const spot = ({ x, y }) => `${Math.round(SIZE * x)} ${height(y)}`;

/** A stroke of no length is drawn as its cap, which stays round however the chart is stretched. @param {Dot[]} dots */
const marks = (dots) => dots.map((dot) => `M${spot(dot)}h.01`).join("");

/** @param {Dot[]} dots */
const line = (dots) => `M${dots.map(spot).join("L")}`;

/** @param {string} className @param {string} data */
function path(className, data) {
  const made = document.createElementNS(SVG, "path");
  made.setAttribute("class", className);
  made.setAttribute("d", data);
  return made;
}

/** @param {Axis} axis @param {"x" | "y"} side */
function labels({ ticks }, side) {
  return ticks.map(([place, text]) => {
    const label = element("span", `tick-${side}`, text);
    label.style.setProperty("--at", `${100 * place}%`);
    // A label near either end stays within the chart.
    label.style.setProperty("--shift", place < 0.05 ? "0%" : place > 0.95 ? "-100%" : "-50%");
    return label;
  });
}

/** @param {Dot[]} dots @param {DOMRect} box @param {PointerEvent} event */
function nearest(dots, box, { clientX, clientY }) {
  /** @param {Dot} dot */
  const distance = ({ x, y }) => Math.hypot(box.left + x * box.width - clientX, box.bottom - y * box.height - clientY);
  return dots.reduce((found, dot) => (distance(dot) < distance(found) ? dot : found));
}
