// A guest's memory, as its system calls see it. As in wasmtime, a bad address stops the guest.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { Ending, Refusal } from "./wasi_errors.js";

const DECODER = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export class Memory {
  /** @type {{buffer: ArrayBuffer}} */
  #memory = { buffer: new ArrayBuffer(0) };

  /** @param {WebAssembly.Memory} memory */
  attach(memory) {
    this.#memory = memory;
  }

  /**
   * @param {number} address
   * @param {number} size
   */
  has(address, size) {
    return address + size <= this.#memory.buffer.byteLength;
  }

  /**
   * @param {number} address
   * @param {number} size
   */
  bytes(address, size) {
    this.#check(address, size, 1);
    return new Uint8Array(this.#memory.buffer, address, size);
  }

  /**
   * @param {number} address
   * @param {number} size
   * @param {number} alignment
   */
  view(address, size, alignment) {
    this.#check(address, size, alignment);
    return new DataView(this.#memory.buffer, address, size);
  }

  /**
   * @param {number} address
   * @param {number} size
   */
  text(address, size) {
    const bytes = this.bytes(address, size);
    try {
      return DECODER.decode(bytes);
    } catch {
      throw new Refusal(wasi.ERRNO_ILSEQ);
    }
  }

  /**
   * The first buffer in a list that is not empty. wasmtime reads or writes no other in one call.
   * @param {number} list
   * @param {number} count
   */
  firstBuffer(list, count) {
    for (let index = 0; index < count; index++) {
      const entry = this.view(list + 8 * index, 8, 4), size = entry.getUint32(4, true);
      if (size) return this.bytes(entry.getUint32(0, true), size);
    }
    return new Uint8Array(0);
  }

  /**
   * @param {number} address
   * @param {number} value
   */
  set32(address, value) {
    this.view(address, 4, 4).setUint32(0, value, true);
  }

  /**
   * @param {number} address
   * @param {bigint} value
   */
  set64(address, value) {
    this.view(address, 8, 8).setBigUint64(0, value, true);
  }

  /**
   * @param {number} address
   * @param {number} size
   * @param {number} alignment
   */
  #check(address, size, alignment) {
    if (!this.has(address, size)) throw new Ending("stop", "it gave a system call an address beyond its memory");
    if (address % alignment) throw new Ending("stop", "it gave a system call an address that is not aligned");
  }
}
