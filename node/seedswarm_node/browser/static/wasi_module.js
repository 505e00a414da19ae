// Reads and edits a module's bytes, for what wasmtime has a setting and a browser has none.

const HEADER_BYTES = 8;
const PAGE_BYTES = 1 << 16;
const TABLE_SECTION = 4;
const MEMORY_SECTION = 5;
const CODE_SECTION = 10;
// The types of a table's elements that take one byte: functions, and the host's objects.
const PLAIN_TYPES = [0x70, 0x6f];
// Among the flags of a memory or a table.
const HAS_MAXIMUM = 1;
// A relaxed SIMD instruction is this byte and a number from 0x100 to 0x113, in LEB128.
const SIMD_PREFIX = 0xfd;

/**
 * Whether a module has relaxed SIMD instructions, whose results a browser leaves to the processor.
 *
 * Their bytes may also lie within a constant. So each likely one becomes an instruction that does not exist, and the
 * browser is asked whether the module is still valid.
 * @param {Uint8Array<ArrayBuffer>} code
 */
export function usesRelaxedSimd(code) {
  const spoilt = code.slice();
  let hasLikely = false;
  for (const { id, body } of sections(spoilt)) {
    if (id !== CODE_SECTION) continue;
    for (let at = body.indexOf(SIMD_PREFIX); at >= 0; at = body.indexOf(SIMD_PREFIX, at + 1)) {
      if (body[at + 1] >= 0x80 && body[at + 1] <= 0x93 && (body[at + 2] & 0x7f) === 2) {
        body[at + 2] |= 4;
        hasLikely = true;
      }
    }
  }
  return hasLikely && !WebAssembly.validate(spoilt);
}

/**
 * The same module, with memories and tables that cannot grow past these sizes.
 * @param {Uint8Array<ArrayBuffer>} code
 * @param {number} memoryBytes
 * @param {number} tableElements
 */
export function withLimits(code, memoryBytes, tableElements) {
  const parts = [code.subarray(0, HEADER_BYTES)];
  for (let { id, body } of sections(code)) {
    if (id === MEMORY_SECTION) body = limited(body, memoryBytes / PAGE_BYTES, false);
    if (id === TABLE_SECTION) body = limited(body, tableElements, true);
    parts.push(Uint8Array.of(id, ...leb128(body.length)), body);
  }
  const edited = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    edited.set(part, at);
    at += part.length;
  }
  return edited;
}

/**
 * A section of memories or tables, each with a maximum. Tables of other than plain types keep the browser's limit.
 * @param {Uint8Array<ArrayBuffer>} body
 * @param {number} most
 * @param {boolean} hasTypes
 */
function limited(body, most, hasTypes) {
  const reader = new Reader(body), count = reader.number(), edited = leb128(count);
  for (let index = 0; index < count; index++) {
    if (hasTypes && !PLAIN_TYPES.includes(body[reader.at])) break;
    if (hasTypes) edited.push(reader.byte());
    const flags = reader.byte(), least = reader.number(), own = flags & HAS_MAXIMUM ? reader.number() : most;
    edited.push(flags | HAS_MAXIMUM, ...leb128(least), ...leb128(Math.min(own, most)));
  }
  return Uint8Array.from([...edited, ...body.subarray(reader.at)]);
}

/** @param {Uint8Array<ArrayBuffer>} code */
function* sections(code) {
  const reader = new Reader(code.subarray(HEADER_BYTES));
  while (reader.at < reader.bytes.length) yield { id: reader.byte(), body: reader.take(reader.number()) };
}

class Reader {
  at = 0;

  /** @param {Uint8Array<ArrayBuffer>} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  /** @param {number} count */
  take(count) {
    if (!(this.at + count <= this.bytes.length)) throw new WebAssembly.CompileError("it ends too soon");
    return this.bytes.subarray(this.at, (this.at += count));
  }

  byte() {
    return this.take(1)[0];
  }

  number() {
    for (let value = 0, scale = 1; ; scale *= 0x80) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }
}

/** @param {number} value */
function leb128(value) {
  if (!Number.isSafeInteger(value)) throw new WebAssembly.CompileError("it has a number that is too large");
  const bytes = [];
  for (; value >= 0x80; value = Math.floor(value / 0x80)) bytes.push(0x80 + (value % 0x80));
  return [...bytes, value];
}
