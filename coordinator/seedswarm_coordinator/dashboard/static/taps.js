// A finger cannot hover, so a tap on a chart picks a generation, and its exact value is written below.

import { getJson } from "./connection.js";
import { $, write } from "./dom.js";
import { whole } from "./format.js";

/** @import { Curves, Point, Span } from "./types.js" */

// A finger that moves further than this is scrolling.
const SLIP_PIXELS = 10;

export class Taps {
  /** @type {{ x: number, value: number } | null} */
  picked = null;
  /** @type {Point[]} */
  #points = [];
  /** @type {Span} */
  #range = [0, 1];
  #subject = ""; #readout; #taps = 0; #onChange = () => {};

  /** @param {string} chart @param {string} readout */
  constructor(chart, readout) {
    this.#readout = readout;
    let [x, y] = [0, 0];
    $(chart).addEventListener("pointerdown", (event) => { [x, y] = [event.clientX, event.clientY]; });
    $(chart).addEventListener("pointerup", ({ pointerType, clientX, clientY }) => {
      const area = $(chart).querySelector(".nsewdrag")?.getBoundingClientRect();
      if (area && pointerType !== "mouse" && Math.hypot(clientX - x, clientY - y) < SLIP_PIXELS) this.#pick((clientX - area.left) / area.width);
    });
  }

  /**
   * Says what the chart now shows. A new `subject`, which is another run or figure, forgets the tap.
   * @param {string} subject
   * @param {Point[]} points
   * @param {Span} range
   * @param {() => void} onChange
   */
  follow(subject, points, range, onChange) {
    if (subject !== this.#subject) this.#show(null);
    [this.#subject, this.#range, this.#onChange] = [subject, range, onChange];
    this.#points = points.filter(({ mean }) => mean !== null);
  }

  /** @param {number} share How far across the chart the tap was. */
  async #pick(share) {
    if (!this.#points.length) return;
    const [from, to] = this.#range, x = from + share * (to - from), tap = ++this.#taps;
    const { first, last, mean } = this.#points.reduce((found, point) => (Math.abs(point.x - x) < Math.abs(found.x - x) ? point : found));
    const generation = Math.min(Math.max(Math.round(x), first), last);
    // A long run's curve has only means, so the coordinator is asked for this one generation.
    const value = first === last ? mean : /** @type {Curves | null} */ (await getJson(`zoom.json?from=${generation}&to=${generation}`))?.curve[0]?.[1];
    if (tap !== this.#taps) return;
    this.#show(typeof value === "number" ? { x: generation, value } : null);
    if (!this.picked) write(this.#readout, `generations ${whole(first)} to ${whole(last)}: a mean of ${mean}`);
    this.#onChange();
  }

  /** @param {Taps["picked"]} picked */
  #show(picked) {
    this.picked = picked;
    write(this.#readout, picked ? `generation ${whole(picked.x)}: ${picked.value}` : "");
  }
}
