// The script of a sandboxed frame. It starts one worker, which inherits the frame's policy and its lack of an origin.
// The worker runs a stranger's code, so all that it can ask of this frame is to be ended.

/**
 * The worker's first script. It may fetch nothing, so it links the modules from their text.
 * @param {MessageEvent<{ modules: Record<string, string> }>} event
 */
async function bootstrap({ data, ports }) {
  /** @type {Record<string, string>} */
  const urls = {};
  /** @param {string} name @returns {string} */
  const link = (name) => {
    const linked = (/** @type {string} */ _, /** @type {string} */ path) =>
      `from"${link(new URL(path, `file:///${name}`).pathname.slice(1))}"`;
    urls[name] ??= URL.createObjectURL(
      new Blob([data.modules[name].replace(/from ?"(\.[^"]+)"/g, linked)], { type: "text/javascript" }),
    );
    return urls[name];
  };
  try {
    await (await import(link("sandbox_worker.js"))).work(data, ports[0]);
  } catch (error) {
    postMessage({ ended: String(error) });
  }
}

onmessage = ({ source, data, ports }) => {
  if (source !== parent) return;
  const [pipe, control] = ports;
  const worker = new Worker(URL.createObjectURL(new Blob([`onmessage = ${bootstrap}`], { type: "text/javascript" })));
  /** @type {Map<number, number>} */
  const alarms = new Map();
  const end = (/** @type {unknown} */ cause) => {
    worker.terminate();
    control.postMessage(String(cause));
  };
  worker.onerror = (event) => end(event.message ?? "it could not be started");
  worker.onmessage = ({ data: { ended, alarm, seconds, cause } }) => {
    if (ended) end(ended);
    else if (seconds) alarms.set(alarm, setTimeout(end, 1000 * seconds, cause));
    else {
      clearTimeout(alarms.get(alarm));
      alarms.delete(alarm);
    }
  };
  worker.postMessage(data, [pipe]);
};
parent.postMessage("listening", "*");
