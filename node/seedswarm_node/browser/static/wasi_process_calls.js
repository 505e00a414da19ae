// The system calls about the guest itself: its arguments, its empty environment, its random bytes and its exit.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { Ending, Refusal } from "./wasi_errors.js";

/** @import { Memory } from "./wasi_memory.js" */

/**
 * @param {Memory} memory
 * @param {string[]} words
 * @param {(count: number) => Uint8Array} random
 */
export function processCalls(memory, words, random) {
  const encoded = words.map((word) => new TextEncoder().encode(`${word}\0`));

  return {
    /** @type {(count: number, size: number) => void} */
    args_sizes_get(count, size) {
      memory.set32(count, encoded.length);
      memory.set32(size, encoded.reduce((sum, word) => sum + word.length, 0));
    },

    /** @type {(list: number, address: number) => void} */
    args_get(list, address) {
      for (const [index, word] of encoded.entries()) {
        memory.set32(list + 4 * index, address);
        memory.bytes(address, word.length).set(word);
        address += word.length;
      }
    },

    /** @type {(count: number, size: number) => void} */
    environ_sizes_get(count, size) {
      memory.set32(count, 0);
      memory.set32(size, 0);
    },

    environ_get() {},

    /** @type {(address: number, count: number) => void} */
    random_get(address, count) {
      if (!memory.has(address, count)) throw new Refusal(wasi.ERRNO_FAULT);
      // Python may give fewer bytes than were asked for.
      for (let done = 0; done < count; ) {
        const bytes = random(count - done);
        memory.bytes(address + done, bytes.length).set(bytes);
        done += bytes.length;
      }
    },

    /** @type {(status: number) => void} */
    proc_exit(status) {
      throw new Ending("exit", status | 0);
    },

    proc_raise() {
      throw new Refusal(wasi.ERRNO_NOTSUP);
    },

    sched_yield() {},
  };
}
