"""Operations written in LLVM's portable instructions, which numba lacks or compiles badly."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numba.types import UniTuple

from seedswarm.core.arithmetic.noise.philox import KEY_STEPS, MULTIPLIERS, ROUNDS, WORD

BLOCKS = 16
# Parameters whose codes the generator makes at once.
BATCH = 8 * BLOCKS
LANES = 32
# Looked-up values that are stored together.
_FETCHED = 16
# An entry for `fetch` is a place in a table, below this bit for the sign.
SIGN_BIT = 15
_LINE_BITS = 512
_COUNTER, _KEY = UniTuple(numba.int64, 4), UniTuple(numba.int64, 2)


def _blocks(ops: Any, counter: Any, key: Any, after_round: Callable[[int], None] = lambda _: None) -> Any:
    """Generate BLOCKS Philox blocks of eight codes, from `counter` on, as a vector of words.

    Left to itself the compiler keeps one short vector in flight and waits on each product, at a quarter of
    this speed. Lanes are 64-bit so that a product is one instruction.
    """
    vector = ir.VectorType(ir.IntType(64), BLOCKS)

    def constant(value: int) -> Any:
        return vector([value] * BLOCKS)

    a, b, c, d = (_splat(ops, ops.extract_value(counter, i), BLOCKS) for i in range(4))
    key0, key1 = (_splat(ops, ops.extract_value(key, i), BLOCKS) for i in range(2))
    a = ops.add(a, vector(list(range(BLOCKS))))
    low, half = constant(WORD), constant(32)
    for done in range(ROUNDS):
        # The high halves hold leftovers, which the masks here and below drop.
        p = ops.mul(ops.and_(a, low), constant(MULTIPLIERS[0]))
        q = ops.mul(ops.and_(c, low), constant(MULTIPLIERS[1]))
        a, c = ops.xor(ops.xor(ops.lshr(q, half), b), key0), ops.xor(ops.xor(ops.lshr(p, half), d), key1)
        b, d = q, p
        key0, key1 = ops.add(key0, constant(KEY_STEPS[0])), ops.add(key1, constant(KEY_STEPS[1]))
        after_round(done)
    front, back = (ops.or_(ops.and_(x, low), ops.shl(y, half)) for x, y in ((a, b), (c, d)))
    picks = [i // 2 + i % 2 * BLOCKS for i in range(2 * BLOCKS)]
    return ops.shuffle_vector(front, back, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _philox(typing: Any, out: Any, at: Any, counter: Any, key: Any) -> Any:
    """Write a batch of codes, from `counter` on, to the words `out[at:]`."""

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        words, at, counter, key = arguments
        words = context.make_array(signature.args[0])(context, ops, words)
        _store(ops, _blocks(ops, counter, key), ops.gep(words.data, [at]))

    return numba.void(out, numba.int64, _COUNTER, _KEY), generate


def _advance(
    typing: Any, out: Any, at: Any, table: Any, places: Any, counter: Any, key: Any, shift: Any
) -> Any:
    """Look up one batch of table values, and generate the places of the next batch.

    out[at + j] = table[places[j]] for a batch; then places[j] = (code j from `counter` on >> shift) % len(table).

    If `places` has two rows, the second keeps the codes, and the value of an odd code is negated.

    The look-ups stand between the generator's rounds, so that the processor loads while it waits for products.
    They are plain loads. The compiler would use a vector gather, which under the microcode that many Intel
    processors now run is three times slower.
    """
    signed = places.ndim == 2

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        word, code = ir.IntType(64), ir.IntType(16)
        out, table, places = (
            context.make_array(signature.args[i])(context, ops, arguments[i]) for i in (0, 2, 3)
        )
        at, (counter, key, shift) = arguments[1], arguments[4:]
        kept, firsts = ops.gep(places.data, [word(BATCH)]), range(0, BATCH, _FETCHED)

        def fetch_part(part: int) -> None:
            for first in firsts[part * len(firsts) // ROUNDS : (part + 1) * len(firsts) // ROUNDS]:
                values = _fetched(ops, table.data, ops.gep(places.data, [word(first)]))
                if signed:
                    values = _negated(
                        ops, values, ops.gep(kept, [word(first)]), signature.args[0].dtype.bitwidth
                    )
                _store(ops, values, ops.gep(out.data, [ops.add(at, word(first))]))

        codes = ops.bitcast(_blocks(ops, counter, key, fetch_part), ir.VectorType(code, BATCH))
        shifts, masks = (
            _splat(ops, ops.trunc(x, code), BATCH) for x in (shift, ops.sub(table.nitems, word(1)))
        )
        _store(ops, ops.and_(ops.lshr(codes, shifts), masks), places.data)
        if signed:
            _store(ops, codes, kept)

    return numba.void(out, numba.int64, table, places, _COUNTER, _KEY, numba.int64), generate


def _fetch(typing: Any, out: Any, table: Any, entries: Any, at: Any) -> Any:
    """Look up one batch of table values: out[j] has the place and the sign that entries[at + j] gives."""

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        out, table, entries = (
            context.make_array(signature.args[i])(context, ops, arguments[i]).data for i in range(3)
        )
        for first in map(ir.IntType(64), range(0, BATCH, _FETCHED)):
            part = ops.gep(entries, [ops.add(arguments[3], first)])
            values = _fetched(ops, table, part, mask=(1 << SIGN_BIT) - 1)
            values = _negated(ops, values, part, signature.args[0].dtype.bitwidth, SIGN_BIT)
            _store(ops, values, ops.gep(out, [first]))

    return numba.void(out, table, entries, numba.int64), generate


def _fetched(ops: Any, table: Any, places: Any, mask: int = 0xFFFF) -> Any:
    """A vector of the table's values at the places pointed to, by plain loads."""
    word, values = ir.IntType(64), ir.VectorType(table.type.pointee, _FETCHED)(None)
    for lane in range(_FETCHED):
        place = ops.and_(ops.zext(ops.load(ops.gep(places, [word(lane)])), word), word(mask))
        values = ops.insert_element(values, ops.load(ops.gep(table, [place])), ir.IntType(32)(lane))
    return values


def _negated(ops: Any, floats: Any, codes: Any, width: int, bit: int = 0) -> Any:
    """The bits of `floats`, with the signs flipped where the codes pointed to have this bit set."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), _FETCHED) for bits in (16, width))
    codes = ops.sext(ops.load(ops.bitcast(codes, narrow.as_pointer()), align=1), wide)
    # Widening has copied the top bit to where a float has its sign.
    signs = codes if bit == SIGN_BIT else ops.shl(codes, wide([width - 1 - bit] * _FETCHED))
    return ops.xor(ops.bitcast(floats, wide), ops.and_(signs, wide([1 << width - 1] * _FETCHED)))


def _nudge(typing: Any, out: Any, x: Any, low: Any, high: Any, at: Any, mask: Any, length: Any) -> Any:
    """Add `length` to LANES values, each with the sign of a walsh direction.

    out[j] = x[j] ± length for LANES values of j from `at`; minus where code j & mask has an odd number of bits.

    `low` and `high` hold the codes' bytes. The compiler would work on them at the width of the floats, which
    takes twice as long.
    """

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        at, mask, length = arguments[4:]

        def place(index: int) -> Any:
            kind = signature.args[index]
            first = ops.gep(context.make_array(kind)(context, ops, arguments[index]).data, [at])
            return ops.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer())

        def masked(index: int, mask: Any) -> Any:
            return ops.and_(ops.load(place(index), align=1), _splat(ops, ops.trunc(mask, ir.IntType(8))))

        bits = ops.xor(masked(2, mask), masked(3, ops.lshr(mask, mask.type(8))))
        for shift in (4, 2, 1):
            bits = ops.xor(bits, ops.shl(bits, bits.type([shift] * LANES)))
        odd = ops.icmp_signed("<", bits, bits.type(None))
        signed = ops.select(odd, _splat(ops, ops.fneg(length)), _splat(ops, length))
        ops.store(ops.fadd(ops.load(place(1), align=4), signed), place(0), align=4)

    return numba.void(out, x, low, high, numba.int64, numba.int64, out.dtype), generate


def _prefetch(typing: Any, values: Any, at: Any) -> Any:
    """Begin to load a batch of the contiguous `values`, from `at`. It may lie beyond their end."""

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        hint = cgutils.get_or_insert_function(ops.module, kind, "llvm.prefetch")
        first = ops.gep(context.make_array(values)(context, ops, arguments[0]).data, [arguments[1]])
        for line in range(0, BATCH, _LINE_BITS // values.dtype.bitwidth):
            # For reading, into the nearest cache, as data.
            ops.call(hint, [ops.bitcast(ops.gep(first, [flag(line)]), byte), flag(0), flag(3), flag(1)])

    return numba.void(values, numba.int64), generate


def _store(ops: Any, vector: Any, first: Any) -> None:
    ops.store(vector, ops.bitcast(first, vector.type.as_pointer()), align=1)


def _splat(ops: Any, value: Any, lanes: int = LANES) -> Any:
    empty, lane = ir.VectorType(value.type, lanes)(None), ir.IntType(32)
    return ops.shuffle_vector(
        ops.insert_element(empty, value, lane(0)), empty, ir.VectorType(lane, lanes)(None)
    )


advance = intrinsic(_advance)
fetch = intrinsic(_fetch)
nudge = intrinsic(_nudge)
philox = intrinsic(_philox)
prefetch = intrinsic(_prefetch)
