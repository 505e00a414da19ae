// The Web Worker that runs node.py. It gives Python the socket, storage, signatures and the sandboxed workers.

import * as ed25519 from "./@noble/ed25519/index.js";
import { sha512 } from "./@noble/hashes/sha2.js";
import { startPython } from "./python.js";
import * as storage from "./storage.js";

/** @typedef {(data: Uint8Array) => void} Receiver */

// A tab takes at most this share of the device's memory. Only some browsers tell that; others count as so many GiB.
const MEMORY_SHARE = 0.5, USUAL_GIB = 4;

ed25519.hashes.sha512 = sha512;

/** @param {import("./tab_types.js").FromNode} message @param {MessagePort[]} [transfer] */
const tell = (message, transfer = []) => postMessage(message, { transfer });

/** @param {Receiver} onMessage @param {() => void} onClose */
function connect(onMessage, onClose) {
  const socket = new WebSocket(new URL("swarm", location.href).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => onMessage(new Uint8Array(data));
  socket.onclose = () => onClose();
  return {
    send: (/** @type {Uint8Array} */ data) => socket.readyState === WebSocket.OPEN && socket.send(data),
    close() {
      socket.onmessage = socket.onclose = null;
      socket.close();
    },
  };
}

let sandboxes = 0;

/** Has the page start a sandboxed worker. What it sends waits until someone listens. */
function openSandbox() {
  const pipe = new MessageChannel(), control = new MessageChannel(), number = ++sandboxes;
  tell({ open: number }, [pipe.port2, control.port2]);
  return (/** @type {Receiver} */ onReply, /** @type {(cause: string) => void} */ onEnd) => {
    pipe.port1.onmessage = ({ data }) => (data instanceof Uint8Array ? onReply(data) : onEnd("it sent no bytes"));
    control.port1.onmessage = ({ data }) => onEnd(String(data));
    return {
      send: (/** @type {Uint8Array} */ data) => pipe.port1.postMessage(data),
      end() {
        for (const port of [pipe.port1, control.port1]) {
          port.onmessage = null;
          port.close();
        }
        tell({ close: number });
      },
    };
  };
}

/** @param {import("./tab_types.js").Orders} orders @param {Promise<unknown>} paused */
async function work({ files, ...orders }, paused) {
  // Python takes seconds to start, so the workers' do that beside the node's.
  const spares = Array.from({ length: orders.cores }, openSandbox);
  /** @type {Promise<unknown>} */
  let kept = Promise.resolve();
  const gibibytes = /** @type {{ deviceMemory?: number }} */ (navigator).deviceMemory ?? USUAL_GIB;
  const python = await startPython(files, {
    paused,
    connect,
    memoryBytes: MEMORY_SHARE * gibibytes * 2 ** 30,
    publicKey: ed25519.getPublicKey,
    sign: (/** @type {Uint8Array} */ secret, /** @type {Uint8Array} */ statement) => ed25519.sign(statement, secret),
    verifies,
    spawn: (/** @type {Receiver} */ onReply, /** @type {(cause: string) => void} */ onEnd) =>
      (spares.pop() ?? openSandbox())(onReply, onEnd),
    show: (/** @type {import("./tab_types.js").Reading} */ reading) => tell({ reading }),
    keep(/** @type {Record<string, Uint8Array>} */ changed) {
      kept = Promise.all(Object.entries(changed).map(([name, data]) => storage.keep("folders", [orders.run, name], data)));
    },
  });
  const names = await storage.names("folders", orders.run);
  const folder = await Promise.all(names.map(async (name) => [name, await storage.read("folders", [orders.run, name])]));
  const ending = await python.pyimport("seedswarm_node.browser.node").main({
    ...orders,
    origin: location.origin,
    address: `${location.hostname}:${location.port || (location.protocol === "https:" ? 443 : 80)}`,
    folder: Object.fromEntries(folder),
    kit: new Uint8Array(await files.kit.arrayBuffer()),
  });
  await kept;
  return ending;
}

/** @param {Uint8Array} key @param {Uint8Array} signature @param {Uint8Array} statement */
function verifies(key, signature, statement) {
  // It throws for a wrong length. Without zip215, it is as strict as native nodes are.
  try {
    return ed25519.verify(signature, statement, key, { zip215: false });
  } catch {
    return false;
  }
}

const fail = (/** @type {Error | undefined} */ error) => {
  console.error(error);
  // Python's traceback ends in its cause.
  const text = String(error?.message ?? error).trim().split("\n").at(-1);
  tell({ ending: { kind: "failed", text } });
};
addEventListener("unhandledrejection", ({ reason }) => fail(reason));

// The page's first message gives the orders, and its second asks for a pause.
onmessage = ({ data }) => {
  const paused = new Promise((resolve) => (onmessage = () => resolve(true)));
  work(data, paused).then((ending) => tell({ ending }), fail);
};
