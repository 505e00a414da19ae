// The system calls that read a clock, or wait.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { Input, OpenFile, Output } from "./wasi_descriptors.js";
import { checkDefined, Ending, Refusal } from "./wasi_errors.js";

/** @import { Descriptors } from "./wasi_descriptors.js" */
/** @import { Memory } from "./wasi_memory.js" */

const SUBSCRIPTION_BYTES = 48;
const EVENT_BYTES = 32;
// A browser's clock is coarse. Each reading adds these nanoseconds, so that no two are the same.
const READING = 1000n;

/** A guest's clocks, in nanoseconds. A worker could sleep only by spinning, so a sleep puts them forward instead. */
export class Clock {
  #began = performance.now();
  #readings = 0n;
  #slept = 0n;
  #date;
  #mostSleep;

  /**
   * @param {number} date The second at which the guest starts.
   * @param {number} seconds How long it may sleep in all.
   */
  constructor(date, seconds) {
    this.#date = BigInt(date) * 1_000_000_000n;
    this.#mostSleep = seconds * 1e9;
  }

  /** @param {number} id */
  read(id) {
    const passed = BigInt(Math.round((performance.now() - this.#began) * 1e6));
    return (id === wasi.CLOCKID_REALTIME ? this.#date : 0n) + passed + this.#slept + READING * ++this.#readings;
  }

  /** @param {bigint} duration */
  sleep(duration) {
    if ((this.#slept += duration) >= this.#mostSleep) throw new Ending("asleep");
  }
}

/**
 * @param {Memory} memory
 * @param {Descriptors} descriptors
 * @param {Clock} clock
 */
export function timeCalls(memory, descriptors, clock) {
  return {
    /** @type {(id: number, precision: bigint, result: number) => void} */
    clock_time_get(id, _precision, result) {
      if (id > wasi.CLOCKID_THREAD_CPUTIME_ID) throw new Refusal(wasi.ERRNO_INVAL);
      if (!memory.has(result, 8)) throw new Refusal(wasi.ERRNO_FAULT);
      memory.view(result, 8, 1).setBigUint64(0, clock.read(id), true);
    },

    /** @type {(id: number, result: number) => void} */
    clock_res_get(id, result) {
      checkDefined(id, wasi.CLOCKID_THREAD_CPUTIME_ID);
      if (id > wasi.CLOCKID_MONOTONIC) throw new Refusal(wasi.ERRNO_BADF);
      memory.set64(result, 1n);
    },

    /** @type {(list: number, events: number, count: number, result: number) => void} */
    poll_oneoff(list, events, count, result) {
      if (!count) throw new Refusal(wasi.ERRNO_INVAL);
      const waits = Array.from({ length: count }, (_, index) =>
        waitFor(memory.view(list + SUBSCRIPTION_BYTES * index, SUBSCRIPTION_BYTES, 8), descriptors, clock),
      );
      const durations = waits.flatMap(({ duration }) => duration ?? []);
      if (!durations.length) throw new Ending("waiting");
      const shortest = durations.reduce((least, duration) => (duration < least ? duration : least));
      clock.sleep(shortest);
      const ended = waits.filter(({ duration }) => duration === shortest);
      for (const [index, { label, type, flags }] of ended.entries()) {
        const view = memory.view(events + EVENT_BYTES * index, EVENT_BYTES, 8);
        new wasi.Event(label, wasi.ERRNO_SUCCESS, type).write_bytes(view, 0);
        view.setBigUint64(16, type === wasi.EVENTTYPE_CLOCK ? 0n : 1n, true);
        view.setUint16(24, flags, true);
      }
      memory.set32(result, ended.length);
    },
  };
}

/**
 * Reads a `subscription`: how long it would take, which is undefined for ever, and the event that it would give.
 * @param {DataView} view
 * @param {Descriptors} descriptors
 * @param {Clock} clock
 * @returns {{label: bigint, type: number, flags: number, duration: bigint | undefined}}
 */
function waitFor(view, descriptors, clock) {
  const type = view.getUint8(8), id = view.getUint32(16, true);
  const atOnce = { label: view.getBigUint64(0, true), type, flags: 0, duration: 0n };
  if (type > wasi.EVENTTYPE_FD_WRITE) throw new Refusal(wasi.ERRNO_INVAL);
  if (type === wasi.EVENTTYPE_CLOCK) {
    if (id > wasi.CLOCKID_MONOTONIC) throw new Refusal(wasi.ERRNO_INVAL);
    const isAbsolute = view.getUint16(40, true) & wasi.SUBCLOCKFLAGS_SUBSCRIPTION_CLOCK_ABSTIME;
    const duration = view.getBigUint64(24, true) - (isAbsolute ? clock.read(id) : 0n);
    return duration > 0n ? { ...atOnce, duration } : atOnce;
  }
  const descriptor = descriptors.get(id), reads = type === wasi.EVENTTYPE_FD_READ;
  if (descriptor instanceof OpenFile) {
    const isAtEnd = reads && descriptor.position >= descriptor.node.size;
    return isAtEnd ? { ...atOnce, flags: wasi.EVENTRWFLAGS_FD_READWRITE_HANGUP } : atOnce;
  }
  if (!(descriptor instanceof (reads ? Input : Output))) throw new Refusal(wasi.ERRNO_BADF);
  return descriptor instanceof Input && descriptor.wouldWait ? { ...atOnce, duration: undefined } : atOnce;
}
