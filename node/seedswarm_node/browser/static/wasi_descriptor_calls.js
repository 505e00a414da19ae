// The system calls on something that is open. Where several errors apply, each gives the one that wasmtime does.

import { wasi } from "./@bjorn3/browser_wasi_shim/dist/index.js";
import { timeSetter, writeAttributes } from "./wasi_attributes.js";
import { Input, OpenFile, OpenFolder, Output } from "./wasi_descriptors.js";
import { checkDefined, Refusal } from "./wasi_errors.js";

/** @import { Descriptor, Descriptors } from "./wasi_descriptors.js" */
/** @import { Folder } from "./wasi_files.js" */
/** @import { Memory } from "./wasi_memory.js" */

const FDSTAT_BYTES = 24;
// The flags that WASI defines for a descriptor, and those that it can have.
export const ALL_FLAGS = 0x1f;
export const FILE_FLAGS = wasi.FDFLAGS_APPEND | wasi.FDFLAGS_NONBLOCK;
// wasmtime gives at most this much to one call of `fd_pread`.
const PREAD_BYTES = 1 << 16;
// Linux takes no position from here on.
const POSITIONS = 1n << 63n;
export const ALL_RIGHTS = 2 ** 30 - 1;
const FOLDER_RIGHTS =
  ALL_RIGHTS &
  ~(wasi.RIGHTS_FD_SEEK | wasi.RIGHTS_FD_WRITE | wasi.RIGHTS_FD_FILESTAT_SET_SIZE | wasi.RIGHTS_PATH_FILESTAT_SET_SIZE);
// Those of a preopened folder, which are all that have to do with paths, and those that it passes on.
const PREOPENED_RIGHTS = 0x7b7fe00;
const PASSED_RIGHTS = 0xff7ffff;

/**
 * @param {Memory} memory
 * @param {Descriptors} descriptors
 */
export function descriptorCalls(memory, descriptors) {
  /** @param {number} number */
  function seekable(number) {
    if (!("node" in descriptors.get(number))) throw new Refusal(wasi.ERRNO_SPIPE);
    return descriptors.file(number);
  }

  /** @param {number} number */
  function sync(number) {
    descriptors.file(number);
  }

  /** @param {number} number */
  function notSocket(number) {
    descriptors.get(number);
    throw new Refusal(wasi.ERRNO_NOTSOCK);
  }

  return {
    /** @type {(number: number, list: number, count: number, result: number) => void} */
    fd_read(number, list, count, result) {
      const buffer = memory.firstBuffer(list, count), descriptor = descriptors.get(number);
      if (descriptor instanceof Input) return memory.set32(result, descriptor.read(buffer));
      const file = descriptors.file(number), size = read(file, buffer, file.position);
      file.position += BigInt(size);
      memory.set32(result, size);
    },

    /** @type {(number: number, list: number, count: number, position: bigint, result: number) => void} */
    fd_pread(number, list, count, position, result) {
      const buffer = memory.firstBuffer(list, count).subarray(0, PREAD_BYTES);
      if (descriptors.get(number) instanceof Input) throw new Refusal(wasi.ERRNO_SPIPE);
      const file = descriptors.file(number);
      if (!buffer.length) throw new Refusal(wasi.ERRNO_INTR);
      memory.set32(result, read(file, buffer, position));
    },

    /** @type {(number: number, list: number, count: number, result: number) => void} */
    fd_write(number, list, count, result) {
      const bytes = memory.firstBuffer(list, count), descriptor = descriptors.get(number);
      if (descriptor instanceof Output) {
        descriptor.write(bytes);
      } else {
        const file = descriptors.file(number);
        file.position = write(file, bytes, file.position);
      }
      memory.set32(result, bytes.length);
    },

    /** @type {(number: number, list: number, count: number, position: bigint, result: number) => void} */
    fd_pwrite(number, list, count, position, result) {
      const bytes = memory.firstBuffer(list, count);
      if (descriptors.get(number) instanceof Output) throw new Refusal(wasi.ERRNO_SPIPE);
      write(descriptors.file(number), bytes, position);
      memory.set32(result, bytes.length);
    },

    /** @type {(number: number, offset: bigint, whence: number, result: number) => void} */
    fd_seek(number, offset, whence, result) {
      checkDefined(whence, wasi.WHENCE_END);
      const file = seekable(number);
      const position = [0n, file.position, BigInt(file.node.size)][whence] + BigInt.asIntN(64, offset);
      if (position !== BigInt.asUintN(64, position)) throw new Refusal(wasi.ERRNO_INVAL);
      memory.set64(result, (file.position = position));
    },

    /** @type {(number: number, result: number) => void} */
    fd_tell(number, result) {
      memory.set64(result, seekable(number).position);
    },

    /** @type {(number: number) => void} */
    fd_close(number) {
      descriptors.close(number);
    },

    /** @type {(from: number, to: number) => void} */
    fd_renumber(from, to) {
      descriptors.renumber(from, to);
    },

    /** @type {(number: number, result: number) => void} */
    fd_fdstat_get(number, result) {
      stateOf(descriptors.get(number)).write_bytes(memory.view(result, FDSTAT_BYTES, 8), 0);
    },

    /** @type {(number: number, flags: number) => void} */
    fd_fdstat_set_flags(number, flags) {
      checkDefined(flags, ALL_FLAGS);
      const file = descriptors.file(number);
      if (flags & ~FILE_FLAGS) throw new Refusal(wasi.ERRNO_INVAL);
      file.flags = flags;
    },

    /** @type {(number: number) => void} */
    fd_fdstat_set_rights(number) {
      descriptors.node(number);
      throw new Refusal(wasi.ERRNO_NOTSUP);
    },

    /** @type {(number: number, result: number) => void} */
    fd_filestat_get(number, result) {
      const descriptor = descriptors.get(number);
      writeAttributes(memory, result, "node" in descriptor ? descriptor.node : undefined);
    },

    /** @type {(number: number, size: bigint) => void} */
    fd_filestat_set_size(number, size) {
      const file = descriptors.file(number);
      if (!file.writes || size >= POSITIONS) throw new Refusal(wasi.ERRNO_INVAL);
      file.node.resize(Number(size));
    },

    /** @type {(number: number, accessed: bigint, modified: bigint, flags: number) => void} */
    fd_filestat_set_times(number, accessed, modified, flags) {
      timeSetter(accessed, modified, flags)(descriptors.node(number));
    },

    /** @type {(number: number, position: bigint, size: bigint, advice: number) => void} */
    fd_advise(number, _position, _size, advice) {
      checkDefined(advice, wasi.ADVICE_NOREUSE);
      descriptors.file(number);
    },

    /** @type {(number: number) => void} */
    fd_allocate(number) {
      descriptors.file(number);
      throw new Refusal(wasi.ERRNO_NOTSUP);
    },

    /** @type {(number: number, result: number) => void} */
    fd_prestat_get(number, result) {
      const path = preopenedPath(descriptors.get(number), wasi.ERRNO_BADF);
      wasi.Prestat.dir(path).write_bytes(memory.view(result, 8, 4), 0);
    },

    /** @type {(number: number, address: number, room: number) => void} */
    fd_prestat_dir_name(number, address, room) {
      const path = new TextEncoder().encode(preopenedPath(descriptors.get(number), wasi.ERRNO_NOTDIR));
      if (path.length > room) throw new Refusal(wasi.ERRNO_NAMETOOLONG);
      memory.bytes(address, path.length).set(path);
    },

    /** @type {(number: number, address: number, room: number, cookie: bigint, result: number) => void} */
    fd_readdir(number, address, room, cookie, result) {
      memory.set32(result, list(descriptors.folder(number), Number(cookie), memory.bytes(address, room)));
    },

    fd_sync: sync,
    fd_datasync: sync,
    sock_accept: notSocket,
    sock_recv: notSocket,
    sock_send: notSocket,
    sock_shutdown: notSocket,
  };
}

/**
 * Returns how many bytes there were.
 * @param {OpenFile} file
 * @param {Uint8Array} buffer
 * @param {bigint} position
 */
function read(file, buffer, position) {
  if (position >= POSITIONS) throw new Refusal(wasi.ERRNO_INVAL);
  if (!file.reads) throw new Refusal(wasi.ERRNO_BADF);
  return file.node.read(buffer, Number(position));
}

/**
 * Returns the position after the bytes.
 * @param {OpenFile} file
 * @param {Uint8Array} bytes
 * @param {bigint} position As on Linux, a file that is open for appending takes no notice of this.
 */
function write(file, bytes, position) {
  if (file.flags & wasi.FDFLAGS_APPEND) position = BigInt(file.node.size);
  if (position >= POSITIONS) throw new Refusal(wasi.ERRNO_INVAL);
  if (!file.writes) throw new Refusal(wasi.ERRNO_BADF);
  file.node.write(bytes, Number(position));
  return position + BigInt(bytes.length);
}

/**
 * A descriptor's type, flags and rights. No stream is a terminal.
 * @param {Descriptor} descriptor
 */
function stateOf(descriptor) {
  const state = new wasi.Fdstat("node" in descriptor ? descriptor.node.type : wasi.FILETYPE_UNKNOWN, 0);
  let rights = descriptor instanceof Input ? wasi.RIGHTS_FD_READ : wasi.RIGHTS_FD_WRITE, passed;
  if (descriptor instanceof OpenFile) {
    state.fs_flags = descriptor.flags;
    rights = ALL_RIGHTS;
    if (!descriptor.reads) rights &= ~(wasi.RIGHTS_FD_READ | wasi.RIGHTS_FD_READDIR);
    if (!descriptor.writes) rights &= ~wasi.RIGHTS_FD_WRITE;
  } else if (descriptor instanceof OpenFolder) {
    [rights, passed] = descriptor.preopened ? [PREOPENED_RIGHTS, PASSED_RIGHTS] : [FOLDER_RIGHTS];
  }
  state.fs_rights_base = BigInt(rights);
  state.fs_rights_inherited = BigInt(passed ?? rights);
  return state;
}

/**
 * @param {Descriptor} descriptor
 * @param {number} error For one that was not preopened.
 */
function preopenedPath(descriptor, error) {
  if (!(descriptor instanceof OpenFolder && descriptor.preopened)) throw new Refusal(error);
  return descriptor.preopened;
}

/**
 * Fills a buffer with a folder's entries, the last of which may be cut short. Returns the bytes used.
 * @param {Folder} folder
 * @param {number} first
 * @param {Uint8Array} buffer
 */
function list(folder, first, buffer) {
  const names = [".", "..", ...folder.entries.keys()];
  let used = 0;
  for (let index = first; index < names.length && used < buffer.length; index++) {
    const node = folder.entries.get(names[index]) ?? folder;
    const entry = new wasi.Dirent(BigInt(index + 1), node.number, names[index], node.type);
    const bytes = new Uint8Array(entry.head_length() + entry.name_length());
    entry.write_head_bytes(new DataView(bytes.buffer), 0);
    bytes.set(entry.dir_name, entry.head_length());
    buffer.set(bytes.subarray(0, buffer.length - used), used);
    used += bytes.length;
  }
  return Math.min(used, buffer.length);
}
