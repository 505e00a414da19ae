// The generations that the charts show, and the finer curves that are fetched for them.

import { getJson } from "./connection.js";
import { $ } from "./dom.js";

/** @import { Curves, Span, Status } from "./types.js" */

/** @param {"from" | "to"} id */
const typed = (id) => (Number.isFinite($(id).valueAsNumber) ? Math.max(0, Math.round($(id).valueAsNumber)) : null);

// The fields "from" and "to" hold the choice, so it outlasts updates. An empty "to" follows the run.
export class Zoom {
  #onChange; #fetching = false;
  /** @type {(Curves & { query: string, askedAt: number }) | null} */
  #detail = null;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    for (const id of ["from", "to"]) $(id).addEventListener("change", onChange);
    $("whole").addEventListener("click", () => this.choose("", ""));
  }

  /** @param {number | ""} from @param {number | ""} to */
  choose(from, to) {
    $("from").value = String(from);
    $("to").value = String(to);
    this.#onChange();
  }

  reset() {
    this.#detail = null;
    this.choose("", "");
  }

  /**
   * The range of generations to show, and the finest curves at hand for it, or null. Fetches any that are missing.
   * @param {Status} run
   * @returns {{ range: Span, detail: Curves | null }}
   */
  of(run) {
    const from = typed("from"), to = typed("to"), zoomed = from !== null || to !== null;
    $("to").placeholder = String(run.generation);
    $("whole").hidden = !zoomed;
    if (!zoomed) return { range: [0, Math.max(run.generation, 1)], detail: null };
    const ends = [from ?? 0, to ?? Math.max(run.generation, from ?? 0)];
    const first = Math.min(...ends), last = Math.max(...ends, first + 1);
    const query = new URLSearchParams({ from: String(first), ...(to !== null && { to: String(last) }), figure: run.figure }).toString();
    const detail = this.#detail?.query === query ? this.#detail : null;
    // The run has grown within the range, or another run has taken the address.
    const outdated = detail && detail.askedAt !== run.generation && (detail.askedAt <= last || detail.askedAt > run.generation);
    if (!detail || outdated) this.#fetch(query, run.generation);
    return { range: [first, last], detail };
  }

  /** @param {string} query @param {number} askedAt */
  async #fetch(query, askedAt) {
    if (this.#fetching) return;
    this.#fetching = true;
    const detail = /** @type {Curves | null} */ (await getJson(`zoom.json?${query}`));
    this.#fetching = false;
    if (!detail) return;
    this.#detail = { ...detail, query, askedAt };
    this.#onChange();
  }
}
