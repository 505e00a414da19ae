// A file's or a folder's attributes, as a guest reads and sets them.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { checkDefined, Refusal } from "./wasi_errors.js";
import { Folder } from "./wasi_files.js";

/** @import { File } from "./wasi_files.js" */
/** @import { Memory } from "./wasi_memory.js" */

const FILESTAT_BYTES = 64;
const TIME_FLAGS = wasi.FSTFLAGS_ATIM | wasi.FSTFLAGS_ATIM_NOW | wasi.FSTFLAGS_MTIM | wasi.FSTFLAGS_MTIM_NOW;

/**
 * Writes a `filestat`. The shim's class of that name puts the times in the wrong places.
 * @param {Memory} memory
 * @param {number} address
 * @param {File | Folder} [node] A stream has none, and gets zeros.
 */
export function writeAttributes(memory, address, node) {
  const view = memory.view(address, FILESTAT_BYTES, 8);
  const fields = node
    ? [1, node.number, node.type, linksOf(node), sizeOf(node), node.accessed, node.modified, node.changed]
    : Array(FILESTAT_BYTES / 8).fill(0);
  fields.forEach((field, index) => view.setBigUint64(8 * index, BigInt(field), true));
}

/**
 * Checks a request to set times, and returns a function that carries it out.
 * @param {bigint} accessed
 * @param {bigint} modified
 * @param {number} flags
 * @returns {(node: File | Folder) => void}
 */
export function timeSetter(accessed, modified, flags) {
  const givesAccessed = flags & wasi.FSTFLAGS_ATIM, accessedNow = flags & wasi.FSTFLAGS_ATIM_NOW;
  const givesModified = flags & wasi.FSTFLAGS_MTIM, modifiedNow = flags & wasi.FSTFLAGS_MTIM_NOW;
  checkDefined(flags, TIME_FLAGS);
  if ((givesAccessed && accessedNow) || (givesModified && modifiedNow)) throw new Refusal(wasi.ERRNO_INVAL);
  return (node) => {
    node.changed = node.disk.now();
    if (givesAccessed || accessedNow) node.accessed = givesAccessed ? accessed : node.changed;
    if (givesModified || modifiedNow) node.modified = givesModified ? modified : node.changed;
  };
}

/** @param {File | Folder} node */
function linksOf(node) {
  if (!(node instanceof Folder) || node.isRemoved) return node.links;
  // Its own `.` counts, and the `..` of each folder in it.
  return 2 + [...node.entries.values()].filter((entry) => entry instanceof Folder).length;
}

/** @param {File | Folder} node */
function sizeOf(node) {
  return node instanceof Folder && node.isRemoved ? 0 : node.size;
}
