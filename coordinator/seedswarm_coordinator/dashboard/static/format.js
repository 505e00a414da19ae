// Numbers, sizes and times as people read them.

const DIGITS = 5, MOST_DIGITS = 12;

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString("en");

/** @param {number} count @param {string} thing */
export const counted = (count, thing) => `${whole(count)} ${thing}${count === 1 ? "" : "s"}`;

/** @param {number} value */
export const rough = (value) =>
  value.toLocaleString("en", { maximumSignificantDigits: 3, notation: value < 1e4 ? "standard" : "compact" });

/**
 * A measurement to five digits, or to more if it would pass for a round number that it is not, as -99.9999 for -100.
 * @param {number | null} value
 */
export function precise(value) {
  if (value === null) return "none";
  const size = Math.abs(value), exponential = size > 0 && (size < 1e-3 || size >= 1e6);
  for (let digits = exponential ? DIGITS : Math.max(DIGITS, size.toFixed(0).length); ; digits++) {
    /** @type {string} */
    const text = exponential ? value.toExponential(digits - 1) : value.toPrecision(digits);
    if (Number(text) === value) return exponential ? value.toExponential() : String(value);
    if (exponential || digits === MOST_DIGITS || !text.replace(".", "").endsWith("00")) return text;
  }
}

/** A label with no more digits than it needs. @param {number} value */
export function brief(value, digits = 3) {
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  return size > 0 && (size < 1e-4 || size >= 1e6) ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

/** A standard error, which keeps a last zero. @param {number} error */
export function twoDigits(error) {
  return error < 1e-4 || error >= 10 ? brief(error, 2) : error.toPrecision(2);
}

/**
 * A parameter's value: with six digits, or down to the second digit of its standard error.
 * @param {import("./types.js").Value} value
 * @param {number | null} error
 */
export function measured(value, error) {
  if (typeof value !== "number") return String(value ?? "none");
  if (!error || !value) return Number.isSafeInteger(value) ? String(value) : brief(value, 6);
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(error)) + 2, size = Math.abs(value);
  const kept = Math.min(Math.max(digits, 3), MOST_DIGITS);
  return size < 1e-4 || size >= 10 ** kept ? brief(value, kept) : value.toPrecision(kept);
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${rough(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${whole(seconds / 86400)} days`;
}

/** @param {number} perSecond */
export function rate(perSecond) {
  if (perSecond >= 0.5) return `${rough(perSecond)}/s`;
  return perSecond >= 0.01 ? `${rough(perSecond * 60)}/min` : `${rough(perSecond * 3600)}/h`;
}

/**
 * The time of day, after the date unless that is today.
 * @param {Date} time
 */
export function moment(time) {
  const today = time.toDateString() === new Date().toDateString();
  return today
    ? time.toLocaleTimeString("en-GB")
    : time.toLocaleString("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
}
