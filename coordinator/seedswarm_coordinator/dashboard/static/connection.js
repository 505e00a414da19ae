// Keeps in touch with the coordinator: polls its status, and holds a socket for the run's end. See audience.py.

/** @import { Status } from "./types.js" */

const POLL_MS = 1000, HIDDEN_POLL_MS = 15000;
// An answer that is this late counts as lost contact, though it is awaited for longer.
const LATE_MS = 3000, TIMEOUT_MS = 30000;
// A proxy that refuses WebSockets is not asked again sooner than this.
const REFUSED_MS = 60000;

/** @param {string} path @returns {Promise<unknown>} */
export async function getJson(path, onAnswer = () => {}) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    onAnswer();
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

export class Connection {
  #query; #onStatus; #onLost;
  #request = 0; #timer = 0;
  /** @type {WebSocket | null} */
  #socket = null;
  #refusedAt = -Infinity;

  /**
   * `query` gives what to ask for, as URLSearchParams.
   * @param {() => URLSearchParams} query
   * @param {(status: Status) => void} onStatus
   * @param {() => void} onLost
   */
  constructor(query, onStatus, onLost) {
    this.#query = query;
    this.#onStatus = onStatus;
    this.#onLost = onLost;
  }

  async poll() {
    const request = this.#supersede(), query = this.#query();
    if (this.#socket?.readyState === WebSocket.OPEN) {
      this.#socket.send(query.toString());
      query.set("socket", "open");
    }
    const late = setTimeout(() => request === this.#request && this.#onLost(), LATE_MS);
    const status = await getJson(`status.json?${query}`, () => clearTimeout(late));
    clearTimeout(late);
    if (request !== this.#request) return;
    this.#schedule();
    if (!status) return this.#onLost();
    this.#listen();
    this.#onStatus(/** @type {Status} */ (status));
  }

  // Makes any answer that is still on its way count for nothing.
  #supersede() {
    clearTimeout(this.#timer);
    return ++this.#request;
  }

  #schedule() {
    this.#timer = setTimeout(() => this.poll(), document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  }

  #listen() {
    if (this.#socket || Date.now() < this.#refusedAt + REFUSED_MS) return;
    const socket = (this.#socket = new WebSocket(new URL("end", location.href).href.replace(/^http/, "ws")));
    let opened = false;
    socket.onopen = () => {
      opened = true;
      socket.send(this.#query().toString());
    };
    socket.onmessage = ({ data }) => {
      this.#supersede();
      this.#schedule();
      this.#onStatus(JSON.parse(data));
    };
    socket.onclose = () => {
      this.#socket = null;
      if (opened) this.poll();
      else this.#refusedAt = Date.now();
    };
  }
}
