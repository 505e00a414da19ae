// One guest's files and folders, in memory.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { Ending } from "./wasi_errors.js";

// A file is kept in blocks of this size. As in disk_quota.py, each file or folder counts as at least one.
const BLOCK_BYTES = 4096;

/** Numbers and dates a guest's files, and ends the guest if they grow too large. */
export class Disk {
  #nodes = 0n;
  #latest = 0n;
  #left;

  /** @param {number} mostBytes */
  constructor(mostBytes) {
    this.#left = mostBytes;
  }

  newNumber() {
    return ++this.#nodes;
  }

  /** The true date, in nanoseconds. Files bear that under wasmtime too, whatever the guest's own clock says. */
  now() {
    const date = BigInt(Date.now()) * 1_000_000n;
    return (this.#latest = date > this.#latest ? date : this.#latest + 1n);
  }

  /** @param {number} bytes Negative, to give some back. */
  take(bytes) {
    if ((this.#left -= bytes) < 0) throw new Ending("quota");
  }
}

/** What files and folders have in common. */
class Node {
  /** How many names it has. */
  links = 0;
  #openings = 0;

  /**
   * @param {Disk} disk
   * @param {number} size
   */
  constructor(disk, size) {
    this.disk = disk;
    this.size = size;
    this.number = disk.newNumber();
    this.accessed = this.modified = this.changed = disk.now();
    disk.take(taken(size));
  }

  touch() {
    this.modified = this.changed = this.disk.now();
  }

  open() {
    this.#openings++;
  }

  close() {
    this.#openings--;
    this.#releaseIfUnused();
  }

  unlink() {
    this.links--;
    this.#releaseIfUnused();
  }

  #releaseIfUnused() {
    if (!this.links && !this.#openings) this.disk.take(-taken(this.size));
  }
}

/** A file. It shares the bytes that it was given with later guests, and copies only the blocks that are written. */
export class File extends Node {
  type = wasi.FILETYPE_REGULAR_FILE;
  /** @type {Map<number, Uint8Array>} */
  #written = new Map();
  #given;

  /**
   * @param {Disk} disk
   * @param {Uint8Array} given
   */
  constructor(disk, given = new Uint8Array(0)) {
    super(disk, given.length);
    this.#given = given;
  }

  /**
   * Returns how many bytes there were.
   * @param {Uint8Array} buffer
   * @param {number} position
   */
  read(buffer, position) {
    const count = Math.max(0, Math.min(buffer.length, this.size - position));
    for (const { index, offset, part } of byBlock(buffer.subarray(0, count), position)) {
      const bytes = (this.#written.get(index) ?? this.#givenBlock(index)).subarray(offset, offset + part.length);
      part.set(bytes);
      part.fill(0, bytes.length);
    }
    return count;
  }

  /**
   * @param {Uint8Array} bytes
   * @param {number} position
   */
  write(bytes, position) {
    if (!bytes.length) return;
    this.resize(Math.max(this.size, position + bytes.length));
    for (const { index, offset, part } of byBlock(bytes, position)) this.#ownBlock(index).set(part, offset);
  }

  /** @param {number} size */
  resize(size) {
    this.disk.take(taken(size) - taken(this.size));
    if (size < this.size) {
      for (let index = Math.ceil(size / BLOCK_BYTES); index * BLOCK_BYTES < this.size; index++) {
        this.#written.delete(index);
      }
      this.#written.get(Math.floor(size / BLOCK_BYTES))?.fill(0, size % BLOCK_BYTES);
      this.#given = this.#given.subarray(0, size);
    }
    this.size = size;
    this.touch();
  }

  /** @param {number} index */
  #givenBlock(index) {
    return this.#given.subarray(index * BLOCK_BYTES, (index + 1) * BLOCK_BYTES);
  }

  /** @param {number} index */
  #ownBlock(index) {
    let block = this.#written.get(index);
    if (!block) {
      this.#written.set(index, (block = new Uint8Array(BLOCK_BYTES)));
      block.set(this.#givenBlock(index));
    }
    return block;
  }
}

export class Folder extends Node {
  type = wasi.FILETYPE_DIRECTORY;
  /** @type {Map<string, File | Folder>} */
  entries = new Map();
  /** @type {Folder | undefined} */
  parent;

  /** @param {Disk} disk */
  constructor(disk) {
    super(disk, BLOCK_BYTES);
  }

  /** Whether a guest has removed it, and still has it open. */
  get isRemoved() {
    return Boolean(this.parent) && !this.links;
  }

  /**
   * @param {string} name
   * @param {File | Folder} node
   */
  add(name, node) {
    // A further name costs a block, or there could be any number of them.
    if (node.links++) this.disk.take(BLOCK_BYTES);
    if (node instanceof Folder) node.parent = this;
    this.entries.set(name, node);
    this.touch();
  }

  /** @param {string} name */
  remove(name) {
    const node = this.entries.get(name);
    if (!node) return;
    if (node.links > 1) this.disk.take(-BLOCK_BYTES);
    node.unlink();
    this.entries.delete(name);
    this.touch();
  }

  /**
   * Whether this is a node, or lies below it.
   * @param {File | Folder | undefined} node
   */
  isWithin(node) {
    for (let /** @type {Folder | undefined} */ folder = this; folder; folder = folder.parent) {
      if (folder === node) return true;
    }
    return false;
  }
}

/** @param {number} size */
function taken(size) {
  return Math.max(size, BLOCK_BYTES);
}

/**
 * Cuts a buffer where the blocks of a file end.
 * @param {Uint8Array} buffer
 * @param {number} position Where it begins in the file.
 */
function* byBlock(buffer, position) {
  for (let done = 0; done < buffer.length; ) {
    const offset = (position + done) % BLOCK_BYTES, part = buffer.subarray(done, done + BLOCK_BYTES - offset);
    yield { index: Math.floor((position + done) / BLOCK_BYTES), offset, part };
    done += part.length;
  }
}
