// Starts Python in a Web Worker, from files that are already in memory.

/** @typedef {Record<string, Blob>} Files The downloads by name. All but the kit are gzipped. */
/** @typedef {import("pyodide").PyodideAPI["FS"]} FileSystem */

const TAR_BLOCK = 512;
const LIBRARY = "/lib/python3.14";

/** @param {Blob} file @param {string} [type] */
function unzipped(file, type = "application/octet-stream") {
  const stream = file.stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": type } });
}

/** @param {Blob} file */
async function imported(file) {
  return import(URL.createObjectURL(await unzipped(file, "text/javascript").blob()));
}

/** @param {Files} files @returns {Promise<import("pyodide").PyodideAPI>} */
async function load(files) {
  const [loader, compiled] = await Promise.all([imported(files["pyodide.mjs"]), imported(files["pyodide.asm.mjs"])]);
  // Pyodide fetches two files: its WebAssembly, and a zip of the standard library, which here comes as a tar instead.
  const { fetch } = self;
  self.fetch = async (url) =>
    String(url).endsWith(".wasm") ? unzipped(files["pyodide.asm.wasm"], "application/wasm") : new Response();
  const pyodide = await loader.loadPyodide({
    indexURL: "https://pyodide.invalid/",
    createPyodideModule: compiled.default,
    lockFileContents: { info: { abi_version: "2026_0" }, packages: {} },
    env: { PYTHONPATH: LIBRARY },
    async fsInit(/** @type {FileSystem} */ system) {
      for (const name of Object.keys(files).filter((each) => each.endsWith(".tar"))) {
        install(system, new Uint8Array(await unzipped(files[name]).arrayBuffer()));
      }
    },
  });
  self.fetch = fetch;
  return pyodide;
}

/**
 * Writes the files of a tar archive from runtime.py where Python imports them. Its own tarfile would take seconds.
 * @param {FileSystem} system @param {Uint8Array} archive
 */
function install(system, archive) {
  const decoder = new TextDecoder();
  for (let at = 0; archive[at]; ) {
    const field = (/** @type {number} */ from, /** @type {number} */ length) =>
      decoder.decode(archive.subarray(at + from, at + from + length)).split("\0")[0];
    const path = `${LIBRARY}/${field(345, 155)}/${field(0, 100)}`, size = parseInt(field(124, 12), 8);
    at += TAR_BLOCK;
    system.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    system.writeFile(path, archive.subarray(at, at + size));
    at += Math.ceil(size / TAR_BLOCK) * TAR_BLOCK;
  }
}

/**
 * Starts Pyodide, with seedswarm and its packages ready to import.
 * @param {Files} files
 * @param {object} host What Python may call, through seedswarm/util/tab.py.
 */
export async function startPython(files, host) {
  const pyodide = await load(files);
  const heap = /** @type {{ _module: { HEAPU8: Uint8Array } }} */ (/** @type {unknown} */ (pyodide))._module;
  pyodide.registerJsModule("seedswarm_host", { ...host, heapBytes: () => heap.HEAPU8.length });
  return pyodide;
}
