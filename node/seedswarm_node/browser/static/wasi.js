// Runs a WebAssembly program under WASI preview 1, with the answers that wasmtime gives on Linux.
// seedswarm/objectives/programs/wasi/tab_guests.py calls this, and puts its endings into words.

import { descriptorCalls } from "./wasi_descriptor_calls.js";
import { Descriptors, Input, Output } from "./wasi_descriptors.js";
import { Ending, Refusal } from "./wasi_errors.js";
import { Disk, File, Folder } from "./wasi_files.js";
import { Memory } from "./wasi_memory.js";
import { usesRelaxedSimd, withLimits } from "./wasi_module.js";
import { pathCalls } from "./wasi_path_calls.js";
import { processCalls } from "./wasi_process_calls.js";
import { Clock, timeCalls } from "./wasi_time_calls.js";

export { usesRelaxedSimd };

/**
 * An order to run one guest.
 * @typedef {object} Job
 * @property {string[]} words Its command line.
 * @property {string} input All that it can read.
 * @property {boolean} staysOpen Whether its input has no end, so that it is stopped when it would wait for more.
 * @property {number} date The second at which it starts.
 * @property {number} seconds How long it may sleep in all.
 * @property {number} mostBytes How large its two folders may grow.
 * @property {(count: number) => Uint8Array} random
 * @property {(stream: number, bytes: Uint8Array) => boolean} print Returns whether the guest may go on.
 */

/** A compiled module, and the files of which each guest gets a view of its own. */
export class Program {
  /** @type {string[]} */
  #folders = [];
  /** @type {Map<string, {bytes: Uint8Array, modified: bigint}>} */
  #files = new Map();
  #module;

  /**
   * Throws if this browser cannot compile the code.
   * @param {Uint8Array<ArrayBuffer>} code
   * @param {number} memoryBytes
   * @param {number} tableElements
   */
  constructor(code, memoryBytes, tableElements) {
    this.#module = new WebAssembly.Module(withLimits(code, memoryBytes, tableElements));
    /** The names of the system calls that it imports. */
    this.calls = WebAssembly.Module.imports(this.#module).map(({ name }) => name);
  }

  /** @param {string} path */
  addFolder(path) {
    this.#folders.push(path);
  }

  /**
   * Returns the file's bytes, for the caller to fill in.
   * @param {string} path
   * @param {number} size
   * @param {number | bigint} modified In nanoseconds.
   */
  addFile(path, size, modified) {
    const bytes = new Uint8Array(size);
    this.#files.set(path, { bytes, modified: BigInt(modified) });
    return bytes;
  }

  /**
   * Runs a new guest to its end.
   * @param {Job} job
   * @returns {Ending}
   */
  run(job) {
    const disk = new Disk(job.mostBytes), root = this.#layOut(disk), memory = new Memory();
    const outputs = [1, 2].map((stream) => new Output((bytes) => job.print(stream, bytes)));
    const descriptors = new Descriptors([new Input(job.input, job.staysOpen), ...outputs]);
    descriptors.preopen(root, "/");
    if (!root.entries.has("tmp")) descriptors.preopen(new Folder(disk), "/tmp");
    const ending = start(this.#module, memory, {
      ...processCalls(memory, job.words, job.random),
      ...timeCalls(memory, descriptors, new Clock(job.date, job.seconds)),
      ...descriptorCalls(memory, descriptors),
      ...pathCalls(memory, descriptors),
    });
    for (const output of outputs) output.flush();
    return ending;
  }

  /** @param {Disk} disk */
  #layOut(disk) {
    const root = new Folder(disk);
    for (const path of this.#folders) folderAt(root, path.split("/"));
    for (const [path, { bytes, modified }] of this.#files) {
      const names = path.split("/"), file = new File(disk, bytes);
      folderAt(root, names.slice(0, -1)).add(names[names.length - 1], file);
      file.modified = modified;
    }
    return root;
  }
}

/**
 * Finds a folder, and makes any part of the way that is missing.
 * @param {Folder} folder
 * @param {string[]} names
 */
function folderAt(folder, names) {
  for (const name of names) {
    if (!folder.entries.has(name)) folder.add(name, new Folder(folder.disk));
    folder = /** @type {Folder} */ (folder.entries.get(name));
  }
  return folder;
}

/**
 * Makes an instance of a module, and runs it.
 * @param {WebAssembly.Module} module
 * @param {Memory} memory
 * @param {Record<string, (...values: any[]) => void>} calls Each gives an error's number by throwing a `Refusal`.
 */
function start(module, memory, calls) {
  /** @type {Ending | undefined} */
  let ending;
  /** @type {WebAssembly.ModuleImports} */
  const imports = {};
  for (const [name, call] of Object.entries(calls)) {
    imports[name] = (/** @type {(number | bigint)[]} */ ...values) => {
      // A guest can catch JavaScript's exceptions, and run C++'s destructors on the way out. None of that may count.
      if (ending) throw ending;
      try {
        call(...values.map(unsigned));
        return 0;
      } catch (error) {
        if (error instanceof Refusal) return error.number;
        throw (ending = Ending.of(error));
      }
    };
  }
  try {
    const { exports } = new WebAssembly.Instance(module, { wasi_snapshot_preview1: imports });
    memory.attach(/** @type {WebAssembly.Memory} */ (exports.memory));
    /** @type {() => void} */ (exports._start)();
  } catch (error) {
    ending ??= Ending.of(error);
  }
  return ending ?? new Ending("exit", 0);
}

/** @param {number | bigint} value */
function unsigned(value) {
  return typeof value === "bigint" ? BigInt.asUintN(64, value) : value >>> 0;
}
