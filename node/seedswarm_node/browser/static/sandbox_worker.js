// A worker in a sandboxed frame. It runs worker.py, and with that the kit.

import { startPython } from "./python.js";
import * as wasi from "./wasi.js";

/**
 * Serves the node's requests, until the frame is removed.
 * @param {{ files: import("./python.js").Files }} given
 * @param {MessagePort} pipe Requests come through it, and replies go, as bytes.
 */
export async function work({ files }, pipe) {
  let alarms = 0;
  const python = await startPython(files, {
    wasi,
    reply: (/** @type {Uint8Array} */ data) => pipe.postMessage(data, [data.buffer]),
    listen: (/** @type {(data: Uint8Array) => void} */ receive) => {
      pipe.onmessage = ({ data }) => receive(data);
    },
    // Python cannot be interrupted, so the frame keeps the time.
    setAlarm(/** @type {number} */ seconds, /** @type {string} */ cause) {
      postMessage({ alarm: ++alarms, seconds, cause });
      return alarms;
    },
    clearAlarm: (/** @type {number} */ alarm) => postMessage({ alarm }),
  });
  // After a crash of the interpreter, or os._exit, no promise of Python's ever settles.
  addEventListener("unhandledrejection", ({ reason }) => postMessage({ ended: String(reason?.message ?? reason) }));
  await python.pyimport("seedswarm_node.browser.worker").main(new Uint8Array(await files.kit.arrayBuffer()));
}
