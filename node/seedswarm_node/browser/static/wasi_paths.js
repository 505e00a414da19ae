// Follows a path from a folder, as Linux does for wasmtime. No path leads above the folder that it starts from.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { Refusal } from "./wasi_errors.js";
import { Folder } from "./wasi_files.js";

/** @import { File } from "./wasi_files.js" */

const NAME_BYTES = 255;
const PATH_BYTES = 4095;
const ENCODER = new TextEncoder();

/** Where a path ends: a name in a folder, which may not have it. */
export class Place {
  /**
   * @param {Folder} start
   * @param {string} path
   */
  constructor(start, path) {
    if (path.includes("\0")) throw new Refusal(wasi.ERRNO_INVAL);
    if (!path) throw new Refusal(wasi.ERRNO_NOENT);
    if (ENCODER.encode(path).length > PATH_BYTES) throw new Refusal(wasi.ERRNO_NAMETOOLONG);
    if (path.startsWith("/")) throw new Refusal(wasi.ERRNO_PERM);
    const names = path.split("/").filter(Boolean);
    this.name = names[names.length - 1];
    // The last step of such a path is a step like the others, and names nothing that could be made or removed.
    if (this.name === "..") names.push((this.name = "."));
    this.endsInSlash = path.endsWith("/");
    this.folder = start;
    for (const name of names.slice(0, -1)) this.folder = step(start, this.folder, name);
  }

  get isDot() {
    return this.name === ".";
  }

  /** What has that name now, if anything. */
  find() {
    return entry(this.folder, this.name);
  }

  /** What has that name, which must be a folder if a slash follows it. */
  get() {
    const node = this.find();
    if (!node) throw new Refusal(wasi.ERRNO_NOENT);
    if (this.endsInSlash && !(node instanceof Folder)) throw new Refusal(wasi.ERRNO_NOTDIR);
    return node;
  }

  /** Refuses unless something new could have that name. */
  checkFree() {
    if (this.find()) throw new Refusal(wasi.ERRNO_EXIST);
    if (this.folder.isRemoved) throw new Refusal(wasi.ERRNO_NOENT);
  }
}

/**
 * @param {Folder} start
 * @param {Folder} folder
 * @param {string} name
 */
function step(start, folder, name) {
  if (name === ".." && folder === start) throw new Refusal(wasi.ERRNO_PERM);
  const next = name === ".." ? folder.parent : entry(folder, name);
  if (!(next instanceof Folder)) throw new Refusal(next ? wasi.ERRNO_NOTDIR : wasi.ERRNO_NOENT);
  return next;
}

/**
 * @param {Folder} folder
 * @param {string} name
 * @returns {File | Folder | undefined}
 */
function entry(folder, name) {
  if (name === ".") return folder;
  if (!folder.isRemoved && ENCODER.encode(name).length > NAME_BYTES) throw new Refusal(wasi.ERRNO_NAMETOOLONG);
  return folder.entries.get(name);
}
