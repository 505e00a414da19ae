// The scales on which the loss can be drawn. Each gives a loss its height, and Plotly its axis.

import { precise } from "./format.js";

/** @import { LossPoint, Scale } from "./types.js" */

// A curve looks flat if most of it lies within this share of its height from its lowest loss.
const FLAT = 1 / 300;

/**
 * The scale that suits a whole curve. `logScale` is the coordinator's advice, which `seedswarm plot` follows too.
 * @param {LossPoint[]} points
 * @param {boolean} logScale
 */
export function suitable(points, logScale) {
  if (logScale) return "log";
  const means = points.map(({ mean }) => mean).sort((one, other) => one - other);
  const middle = means[means.length >> 1] - means[0];
  return middle > 0 && middle < FLAT * (means[means.length - 1] - means[0]) ? "gap" : "linear";
}

/**
 * `lowest` is that of the whole run, so that a zoom does not move the gap's origin.
 * @param {string} name
 * @param {LossPoint[]} points
 * @param {number} lowest
 */
export function scale(name, points, lowest) {
  if (name === "log") return logarithmic(points, 0, "", "▼ is 0 or less");
  if (name === "gap") return logarithmic(points, lowest, "loss − lowest", `▼ is the lowest, ${precise(lowest)}`);
  return LINEAR;
}

/** @type {Scale} */
export const LINEAR = { height: (loss) => loss, isOff: () => false, axis: { type: "linear", exponentformat: "e" } };

/**
 * A loss at the origin or below has no logarithm. It is marked just below the others, and `key` says so.
 * @param {LossPoint[]} points
 * @param {number} origin
 * @param {string} title
 * @param {string} key
 * @returns {Scale}
 */
function logarithmic(points, origin, title, key) {
  const heights = points.flatMap(({ low, mean, high }) => [low, mean, high].map((loss) => loss - origin)).filter((height) => height > 0);
  const [least, most] = heights.length ? [Math.min(...heights), Math.max(...heights)] : [1, 1];
  const decades = Math.log10(most) - Math.log10(least), floor = least / 10 ** Math.max(0.3, decades / 12);
  const dtick = decades < 1 ? undefined : decades < 3 ? "D2" : Math.ceil(decades / 6);
  return {
    height: (loss) => (loss > origin ? loss - origin : floor),
    isOff: (loss) => loss <= origin,
    key,
    axis: { type: "log", tickformat: "~g", dtick, showticklabels: heights.length > 0, title: { text: title, standoff: 6 } },
  };
}
