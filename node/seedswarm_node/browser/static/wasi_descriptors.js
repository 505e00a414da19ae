// What a guest has open, and the numbers by which it knows each.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { Ending, Refusal } from "./wasi_errors.js";

/** @import { File, Folder } from "./wasi_files.js" */
/** @typedef {Input | Output | OpenFile | OpenFolder} Descriptor */

// What a guest prints is passed on in parts of this size.
const PRINTED_BYTES = 1 << 16;

/** Standard input. */
export class Input {
  #left;
  #staysOpen;

  /**
   * @param {string} text
   * @param {boolean} staysOpen
   */
  constructor(text, staysOpen) {
    this.#left = new TextEncoder().encode(text);
    this.#staysOpen = staysOpen;
  }

  get wouldWait() {
    return this.#staysOpen && !this.#left.length;
  }

  /** @param {Uint8Array} buffer */
  read(buffer) {
    if (!buffer.length) throw new Refusal(wasi.ERRNO_INTR);
    if (this.wouldWait) throw new Ending("waiting");
    const bytes = this.#left.subarray(0, buffer.length);
    buffer.set(bytes);
    this.#left = this.#left.subarray(bytes.length);
    return bytes.length;
  }
}

/** Standard output, or standard error. */
export class Output {
  #held = new Uint8Array(PRINTED_BYTES);
  #count = 0;
  #print;

  /** @param {(bytes: Uint8Array) => boolean} print Returns whether the guest may go on. */
  constructor(print) {
    this.#print = print;
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    while (bytes.length) {
      const part = bytes.subarray(0, PRINTED_BYTES - this.#count);
      this.#held.set(part, this.#count);
      this.#count += part.length;
      bytes = bytes.subarray(part.length);
      if (this.#count === PRINTED_BYTES && !this.flush()) throw new Ending("stop", "it printed too much");
    }
  }

  flush() {
    const bytes = this.#held.subarray(0, this.#count);
    this.#count = 0;
    return !bytes.length || this.#print(bytes);
  }
}

export class OpenFile {
  position = 0n;

  /**
   * @param {File} node
   * @param {{reads: boolean, writes: boolean}} mode
   * @param {number} flags WASI's, such as that for appending.
   */
  constructor(node, { reads, writes }, flags) {
    this.node = node;
    this.reads = reads;
    this.writes = writes;
    this.flags = flags;
    node.open();
  }
}

export class OpenFolder {
  /**
   * @param {Folder} node
   * @param {string} [preopened] Its path, if the guest has had it from the start.
   */
  constructor(node, preopened) {
    this.node = node;
    this.preopened = preopened;
    node.open();
  }
}

export class Descriptors {
  /** @type {(Descriptor | undefined)[]} */
  #all;

  /** @param {Descriptor[]} streams */
  constructor(streams) {
    this.#all = streams;
  }

  get count() {
    return this.#all.filter(Boolean).length;
  }

  /**
   * @param {Folder} folder
   * @param {string} path
   */
  preopen(folder, path) {
    // Its name lies outside the guest's reach.
    folder.links++;
    this.add(new OpenFolder(folder, path));
  }

  /**
   * Returns its number. Like wasmtime, and unlike POSIX, this reuses the highest that is free.
   * @param {Descriptor} descriptor
   */
  add(descriptor) {
    const free = this.#all.lastIndexOf(undefined), number = free < 0 ? this.#all.length : free;
    this.#all[number] = descriptor;
    return number;
  }

  /** @param {number} number */
  get(number) {
    const descriptor = this.#all[number];
    if (!descriptor) throw new Refusal(wasi.ERRNO_BADF);
    return descriptor;
  }

  /** @param {number} number */
  file(number) {
    const descriptor = this.get(number);
    if (!(descriptor instanceof OpenFile)) throw new Refusal(wasi.ERRNO_BADF);
    return descriptor;
  }

  /** @param {number} number */
  folder(number) {
    const descriptor = this.get(number);
    if (!(descriptor instanceof OpenFolder)) throw new Refusal(wasi.ERRNO_BADF);
    return descriptor.node;
  }

  /**
   * The file or the folder.
   * @param {number} number
   */
  node(number) {
    const descriptor = this.get(number);
    if (!("node" in descriptor)) throw new Refusal(wasi.ERRNO_BADF);
    return descriptor.node;
  }

  /** @param {number} number */
  close(number) {
    const descriptor = this.get(number);
    if ("node" in descriptor) descriptor.node.close();
    this.#all[number] = undefined;
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  renumber(from, to) {
    const descriptor = this.get(from);
    if (from === to) return;
    this.close(to);
    this.#all[to] = descriptor;
    this.#all[from] = undefined;
  }
}
