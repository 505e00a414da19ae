// The page's end of a node: its Web Worker, and a sandboxed frame for each of its workers.

/** @typedef {import("./tab_types.js").Ending} Ending */

// A frame that has not loaded by then, as while the coordinator restarts, is loaded again.
const FRAME_MS = 10000;
// A node has this long to say goodbye and to store its folder.
const PAUSE_MS = 5000;

/**
 * Runs a node until it ends, or `signal` pauses it. Nothing of it is left running afterwards.
 * @param {import("./tab_types.js").Orders} orders
 * @param {AbortSignal} signal
 * @param {(reading: import("./tab_types.js").Reading) => void} onReading
 * @returns {Promise<Ending>}
 */
export async function runNode(orders, signal, onReading) {
  const { "modules.json": packed, ...files } = orders.files;
  const modules = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  signal.throwIfAborted();
  const worker = new Worker("node_worker.js", { type: "module" });
  /** @type {Map<number, () => void>} */
  const closers = new Map();
  let hasBegun = false;
  try {
    return await new Promise((resolve) => {
      worker.onerror = (event) => resolve({ kind: "failed", text: event.message ?? "its script could not be loaded" });
      worker.onmessage = (/** @type {MessageEvent<import("./tab_types.js").FromNode>} */ { data, ports }) => {
        if ("open" in data) closers.set(data.open, openFrame({ files, modules }, [...ports]));
        else if ("close" in data) {
          closers.get(data.close)?.();
          closers.delete(data.close);
        } else if ("ending" in data) resolve(data.ending);
        else {
          hasBegun = true;
          onReading(data.reading);
        }
      };
      signal.addEventListener("abort", () => {
        worker.postMessage("pause");
        setTimeout(resolve, hasBegun ? PAUSE_MS : 0, { kind: "paused" });
      });
      worker.postMessage(orders);
    });
  } finally {
    worker.terminate();
    for (const close of closers.values()) close();
  }
}

/**
 * Adds a sandboxed frame, and gives it a message once it listens. Returns a function that ends it, with its worker.
 * @param {object} message It must not hold the key.
 * @param {MessagePort[]} ports
 */
function openFrame(message, ports) {
  const frame = document.createElement("iframe"), waiting = new AbortController();
  frame.sandbox = "allow-scripts";
  frame.hidden = true;
  const load = () => (frame.src = "sandbox");
  const onMessage = (/** @type {MessageEvent} */ { source }) => {
    if (source !== frame.contentWindow) return;
    waiting.abort();
    frame.contentWindow?.postMessage(message, "*", ports);
  };
  const retries = setInterval(load, FRAME_MS);
  waiting.signal.addEventListener("abort", () => clearInterval(retries));
  addEventListener("message", onMessage, { signal: waiting.signal });
  load();
  document.body.append(frame);
  return () => {
    waiting.abort();
    frame.remove();
  };
}
