// Axes for the small charts and the range bars. Each gives a value its place from 0 to 1, and has a few labels.

import { brief } from "./format.js";

/** @import { Axis, Column, Value } from "./types.js" */

// Losses that are this many times apart get a log scale, as on the curve.
const LOG_RATIO = 30;
// More choices than this have no room for their names.
const NAMED_CHOICES = 4;

/** @param {number} low @param {number} high @param {boolean} log @returns {Axis} */
export function between(low, high, log) {
  const warp = log ? Math.log : Number, from = warp(low), width = warp(high) - from;
  /** @param {Value} value */
  const place = (value) => (width > 0 ? Math.min(1, Math.max(0, (warp(Number(value)) - from) / width)) : 0.5);
  return { place, ticks: [...new Set([low, high])].map((value) => [place(value), brief(value)]) };
}

/**
 * A parameter's whole range. Where it has no bound, the axis ends at the last of the `values`.
 * @param {Column} column
 * @param {Value[]} values
 * @returns {Axis}
 */
export function ofColumn({ low, high, log, choices }, values) {
  if (choices) {
    /** @param {Value} value */
    const place = (value) => (choices.indexOf(value) + 0.5) / choices.length;
    return { place, ticks: choices.length > NAMED_CHOICES ? [] : choices.map((choice) => [place(choice), String(choice)]) };
  }
  const numbers = values.filter((value) => typeof value === "number").filter((value) => !log || value > 0);
  return between(low ?? Math.min(...numbers), high ?? Math.max(...numbers), log);
}

/** @param {number[]} losses @returns {Axis} */
export function ofLosses(losses) {
  const positive = losses.filter((loss) => loss > 0), least = Math.min(...positive), most = Math.max(...losses);
  if (losses.some((loss) => loss < 0) || !(most > LOG_RATIO * least)) return linear(Math.min(...losses), most);
  const { place } = between(least, most, true);
  const first = Math.ceil(Math.log10(least)), last = Math.floor(Math.log10(most)), step = Math.ceil((last - first + 1) / 4);
  const powers = Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, count) => Number(`1e${last - count * step}`));
  return { place, ticks: powers.map((power) => [place(power), power > 1000 || power < 0.001 ? power.toExponential().replace("+", "") : String(power)]) };
}

/**
 * A linear axis whose labels are round numbers, at least `finest` apart.
 * @param {number} low
 * @param {number} high
 * @returns {Axis}
 */
export function linear(low, high, finest = 0) {
  const { place, ticks } = between(low, high, false), rough = Math.max((high - low) / 5, finest);
  if (!(rough > 0 && Number.isFinite(rough))) return { place, ticks };
  const power = 10 ** Math.floor(Math.log10(rough)), step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  const values = Array.from({ length: Math.min(count, 6) }, (_, index) => (first + index) * step);
  return { place, ticks: values.map((value) => [place(value), brief(value, 6)]) };
}
