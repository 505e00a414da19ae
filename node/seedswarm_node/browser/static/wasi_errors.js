// What a system call throws: an error for the guest, or the guest's end. Neither is an Error, whose stack is slow to make.

/** A call fails, and the guest goes on. */
export class Refusal {
  /** @param {number} number WASI's number for the error. */
  constructor(number) {
    this.number = number;
  }
}

/** How a guest has ended. Each kind is a member of `_Ending` in tab_guests.py. */
export class Ending {
  /**
   * @param {"exit" | "trap" | "stop" | "waiting" | "asleep" | "quota"} kind
   * @param {number | string} detail The status of an exit, or the cause of a trap or a stop.
   */
  constructor(kind, detail = "") {
    this.kind = kind;
    this.detail = detail;
  }

  /** @param {unknown} error Whatever has come out of a guest, or out of one of its calls. */
  static of(error) {
    if (error instanceof Ending) return error;
    if (!(error instanceof Error)) return new Ending("stop", "it threw an exception that nothing caught");
    // Browsers differ in what they throw for a full stack.
    if (/call stack|too much recursion/i.test(error.message)) return new Ending("trap", "call stack exhausted");
    return new Ending(error instanceof WebAssembly.RuntimeError ? "trap" : "stop", error.message);
  }
}

/**
 * Stops the guest if it has given a choice or some flags that WASI does not define, as wasmtime does.
 * @param {number | bigint} value
 * @param {number} highest
 */
export function checkDefined(value, highest) {
  if (value > highest) throw new Ending("stop", `it gave a system call ${value}, which has no meaning there`);
}
