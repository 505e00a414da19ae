// Starts Python in a Web Worker, from files that are already in memory.

/** @typedef {Record<string, Blob>} Files The downloads by name. All but the kit are gzipped. */
/** @typedef {import("pyodide").PyodideAPI["FS"]} FileSystem */

const TAR_BLOCK = 512;
const PACKAGES = "/packages";
// Pyodide asks for its files by URL. No request goes there: see `load`.
const HOME = "https://pyodide.invalid/";

/** @param {Blob} file @param {string} [type] */
export function unzipped(file, type = "application/octet-stream") {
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
  self.fetch = async (url) => unzipped(files[String(url).slice(HOME.length)], "application/wasm");
  return loader.loadPyodide({
    indexURL: HOME,
    createPyodideModule: compiled.default,
    lockFileContents: { info: { abi_version: "2026_0" }, packages: {} },
    async fsInit(/** @type {FileSystem} */ system) {
      for (const name of ["packages.tar", "seedswarm.tar"]) {
        install(system, new Uint8Array(await unzipped(files[name]).arrayBuffer()));
      }
    },
    env: { PYTHONPATH: PACKAGES, PYTHONDONTWRITEBYTECODE: "1" },
  });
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
    const path = `${PACKAGES}/${field(345, 155)}/${field(0, 100)}`, size = parseInt(field(124, 12), 8);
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
