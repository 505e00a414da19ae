// The system calls that take a path. Where several errors apply, each gives the one that wasmtime does on Linux.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { timeSetter, writeAttributes } from "./wasi_attributes.js";
import { ALL_FLAGS, ALL_RIGHTS, FILE_FLAGS } from "./wasi_descriptor_calls.js";
import { OpenFile, OpenFolder } from "./wasi_descriptors.js";
import { checkDefined, Refusal } from "./wasi_errors.js";
import { File, Folder } from "./wasi_files.js";
import { Place } from "./wasi_paths.js";

/** @import { Descriptors } from "./wasi_descriptors.js" */
/** @import { Memory } from "./wasi_memory.js" */

// As in size_watch.py. wasmtime's host needs a few of these itself.
const OPEN_FILES = 1024;
// The flag for following a symbolic link.
const FOLLOWS = 1;
const ALL_WAYS_TO_OPEN = wasi.OFLAGS_CREAT | wasi.OFLAGS_DIRECTORY | wasi.OFLAGS_EXCL | wasi.OFLAGS_TRUNC;

/**
 * @param {Memory} memory
 * @param {Descriptors} descriptors
 */
export function pathCalls(memory, descriptors) {
  /** @type {(number: number, path: number, size: number) => Place} */
  const place = (number, path, size) => new Place(descriptors.folder(number), memory.text(path, size));

  return {
    /**
     * @type {(number: number, lookup: number, path: number, size: number, how: number, rights: bigint,
     *   passed: bigint, flags: number, result: number) => void}
     */
    path_open(number, lookup, path, size, how, rights, passed, flags, result) {
      checkDefined(lookup, FOLLOWS);
      checkDefined(how, ALL_WAYS_TO_OPEN);
      checkDefined(rights | passed, ALL_RIGHTS);
      checkDefined(flags, ALL_FLAGS);
      const text = memory.text(path, size);
      if (descriptors.get(number) instanceof OpenFile) throw new Refusal(wasi.ERRNO_NOTDIR);
      const start = descriptors.folder(number);
      if (flags & ~FILE_FLAGS) throw new Refusal(wasi.ERRNO_NOTSUP);
      if (how & wasi.OFLAGS_DIRECTORY && how !== wasi.OFLAGS_DIRECTORY) throw new Refusal(wasi.ERRNO_INVAL);
      if (descriptors.count >= OPEN_FILES) throw new Refusal(wasi.ERRNO_IO);
      memory.set32(result, descriptors.add(open(new Place(start, text), how, Number(rights), flags)));
    },

    /** @type {(number: number, lookup: number, path: number, size: number, result: number) => void} */
    path_filestat_get(number, _lookup, path, size, result) {
      writeAttributes(memory, result, place(number, path, size).get());
    },

    /**
     * @type {(number: number, lookup: number, path: number, size: number, accessed: bigint, modified: bigint,
     *   flags: number) => void}
     */
    path_filestat_set_times(number, lookup, path, size, accessed, modified, flags) {
      const setTimes = timeSetter(accessed, modified, flags), target = place(number, path, size);
      // With no time to set, Linux does not look for the file.
      if (flags || lookup & FOLLOWS || target.endsInSlash) setTimes(target.get());
    },

    /** @type {(number: number, path: number, size: number) => void} */
    path_create_directory(number, path, size) {
      const target = place(number, path, size);
      target.checkFree();
      target.folder.add(target.name, new Folder(target.folder.disk));
    },

    /** @type {(number: number, path: number, size: number) => void} */
    path_remove_directory(number, path, size) {
      const target = place(number, path, size), node = target.get();
      if (target.isDot) throw new Refusal(wasi.ERRNO_INVAL);
      if (!(node instanceof Folder)) throw new Refusal(wasi.ERRNO_NOTDIR);
      if (node.entries.size) throw new Refusal(wasi.ERRNO_NOTEMPTY);
      target.folder.remove(target.name);
    },

    /** @type {(number: number, path: number, size: number) => void} */
    path_unlink_file(number, path, size) {
      const target = place(number, path, size);
      if (target.get() instanceof Folder) throw new Refusal(wasi.ERRNO_ISDIR);
      target.folder.remove(target.name);
    },

    /** @type {(from: number, path: number, size: number, to: number, newPath: number, newSize: number) => void} */
    path_rename(from, path, size, to, newPath, newSize) {
      const starts = [from, to].map((number) => descriptors.folder(number));
      rename(starts, [memory.text(path, size), memory.text(newPath, newSize)]);
    },

    /**
     * @type {(from: number, lookup: number, path: number, size: number, to: number, newPath: number,
     *   newSize: number) => void}
     */
    path_link(from, lookup, path, size, to, newPath, newSize) {
      const starts = [from, to].map((number) => descriptors.folder(number));
      const paths = [memory.text(path, size), memory.text(newPath, newSize)];
      if (lookup & FOLLOWS) throw new Refusal(wasi.ERRNO_INVAL);
      link(starts, paths);
    },

    /** @type {(number: number, path: number, size: number) => void} */
    path_readlink(number, path, size) {
      place(number, path, size).get();
      throw new Refusal(wasi.ERRNO_INVAL);
    },

    path_symlink() {
      throw new Refusal(wasi.ERRNO_NOTSUP);
    },
  };
}

/**
 * @param {Place} place
 * @param {number} how
 * @param {number} rights
 * @param {number} flags
 */
function open(place, how, rights, flags) {
  if (how & wasi.OFLAGS_CREAT) create(place, Boolean(how & wasi.OFLAGS_EXCL));
  const node = place.get();
  const writes = Boolean(rights & wasi.RIGHTS_FD_WRITE || how & (wasi.OFLAGS_CREAT | wasi.OFLAGS_TRUNC));
  const reads = Boolean(rights & wasi.RIGHTS_FD_READ || !(rights & wasi.RIGHTS_FD_WRITE));
  if (node instanceof Folder) {
    if (writes) throw new Refusal(wasi.ERRNO_ISDIR);
    return new OpenFolder(node);
  }
  if (how & wasi.OFLAGS_DIRECTORY) throw new Refusal(wasi.ERRNO_NOTDIR);
  if (how & wasi.OFLAGS_TRUNC) node.resize(0);
  return new OpenFile(node, { reads, writes }, flags);
}

/**
 * @param {Place} place
 * @param {boolean} mustBeNew
 */
function create(place, mustBeNew) {
  if (place.endsInSlash && !place.isDot) throw new Refusal(wasi.ERRNO_ISDIR);
  if (!mustBeNew && place.find()) return;
  place.checkFree();
  place.folder.add(place.name, new File(place.folder.disk));
}

/**
 * @param {Folder[]} starts Where the old path and the new one start.
 * @param {string[]} paths
 */
function rename(starts, paths) {
  const [from, to] = paths.map((path, index) => new Place(starts[index], path));
  if (from.isDot || to.isDot) throw new Refusal(wasi.ERRNO_BUSY);
  const node = from.find();
  if (!node || to.folder.isRemoved) throw new Refusal(wasi.ERRNO_NOENT);
  const replaced = to.find();
  if (node instanceof File && (from.endsInSlash || to.endsInSlash)) throw new Refusal(wasi.ERRNO_NOTDIR);
  if (to.folder.isWithin(node)) throw new Refusal(wasi.ERRNO_INVAL);
  if (from.folder.isWithin(replaced)) throw new Refusal(wasi.ERRNO_NOTEMPTY);
  if (node === replaced) return;
  if (replaced instanceof File && node instanceof Folder) throw new Refusal(wasi.ERRNO_NOTDIR);
  if (replaced instanceof Folder && node instanceof File) throw new Refusal(wasi.ERRNO_ISDIR);
  if (replaced instanceof Folder && replaced.entries.size) throw new Refusal(wasi.ERRNO_NOTEMPTY);
  to.folder.remove(to.name);
  to.folder.add(to.name, node);
  from.folder.remove(from.name);
}

/**
 * @param {Folder[]} starts Where the old path and the new one start.
 * @param {string[]} paths
 */
function link(starts, paths) {
  const [from, to] = paths.map((path, index) => new Place(starts[index], path.replace(/\/$/, "/.")));
  const node = from.get();
  to.checkFree();
  if (node instanceof Folder) throw new Refusal(wasi.ERRNO_PERM);
  to.folder.add(to.name, node);
}
