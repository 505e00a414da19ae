"""Makes small WASI programs from WebAssembly's text format, which needs no compiler."""

import re

import wasmtime

# The descriptors of a guest's two folders.
FOLDER = 3
TEMPORARY = 4
# Memory holds arguments and results below 1,000, strings from there, and a buffer from 8,192.
LIBRARY = """
(import "W" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
(import "W" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
(import "W" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
(import "W" "path_symlink" (func $symlink (param i32 i32 i32 i32 i32) (result i32)))
(import "W" "path_unlink_file" (func $unlink (param i32 i32 i32) (result i32)))
(import "W" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
(import "W" "proc_exit" (func $exit (param i32)))
(import "W" "random_get" (func $random (param i32 i32) (result i32)))
(import "W" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
(import "W" "args_sizes_get" (func $argument_sizes (param i32 i32) (result i32)))
(import "W" "args_get" (func $arguments (param i32 i32) (result i32)))
(import "W" "environ_sizes_get" (func $environment_sizes (param i32 i32) (result i32)))
IMPORTS
(memory (export "memory") 2)
(global $count (mut i32) (i32.const 0))
(func $write (param $to i32) (param $at i32) (param $size i32)
  (i32.store #0 (local.get $at)) (i32.store #4 (local.get $size))
  (drop (call $fd_write (local.get $to) #0 #1 #8)))
(func $read (param $from i32) (result i32)
  (i32.store #0 #8192) (i32.store #4 #4096) (i32.store #8 #0)
  (drop (call $fd_read (local.get $from) #0 #1 #8))
  (i32.load #8))
(func $copy (param $from i32) (param $to i32)
  (call $write (local.get $to) #8192 (call $read (local.get $from))))
;; Gives a descriptor, or -1. A `mode` of 0 reads, and 1 creates and writes.
(func $open (param $in i32) (param $at i32) (param $size i32) (param $mode i32) (result i32)
  (i32.store #12 #-1)
  (drop (call $path_open (local.get $in) #1 (local.get $at) (local.get $size) (local.get $mode)
    (select (i64.const 64) (i64.const 2) (local.get $mode)) (i64.const 0) #0 #12))
  (i32.load #12))
(func $print (param $number i32) (local $at i32)
  (i32.store8 (local.tee $at #99) #10)
  (loop $digit
    (local.set $at (i32.sub (local.get $at) #1))
    (i32.store8 (local.get $at) (i32.add #48 (i32.rem_u (local.get $number) #10)))
    (br_if $digit (local.tee $number (i32.div_u (local.get $number) #10))))
  (call $write #1 (local.get $at) (i32.sub #100 (local.get $at))))
(func $next (result i32) (global.set $count (i32.add (global.get $count) #1)) (global.get $count))
(func $sleep (param $seconds i64)
  (i32.store #216 #1) (i64.store #224 (i64.mul (local.get $seconds) (i64.const 1000000000)))
  (drop (call $poll #200 #300 #1 #400)))
"""


def program(body, imports=""):
    """A module that runs `body`. There, `#5` is a 32-bit number, and 'text' is an address and a length."""
    strings = []

    def stored(match):
        address, data = 1000 + 500 * len(strings), match[1].encode()
        escaped = "".join(f"\\{byte:02x}" for byte in data)
        strings.append(f'(data #{address} "{escaped}")')
        return f"#{address} #{len(data)}"

    body = re.sub(r"'([^']+)'", stored, body)
    start = f'(func $main (export "_start") (local $file i32) {body})'
    text = f"(module {LIBRARY.replace('IMPORTS', imports)} {start} {' '.join(strings)})"
    return module(re.sub(r"#(-?\d+)", r"(i32.const \1)", text))


def module(text):
    return bytes(wasmtime.wat2wasm(text.replace('"W"', '"wasi_snapshot_preview1"')))
