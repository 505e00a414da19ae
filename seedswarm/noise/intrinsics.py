"""Operations written in LLVM's portable instructions, which numba lacks or compiles badly.

numba's cache watches kernels.py alone: after an edit here, delete this folder's __pycache__.
"""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic
from numba.types import UniTuple

from seedswarm.noise.reference import KEY_STEPS, MULTIPLIERS, ROUNDS, WORD

BLOCKS = 16
LANES = 32
FETCHED = 8


def _philox(typing: Any, out: Any, at: Any, counter: Any, key: Any) -> Any:
    """Write BLOCKS blocks of eight codes, from `counter` on, to `out[at:]`.

    Left to itself the compiler keeps one short vector in flight and waits on each product, at a quarter of
    this speed. Lanes are 64-bit so that a product is one instruction.
    """

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        word, lane = ir.IntType(64), ir.IntType(32)
        vector = ir.VectorType(word, BLOCKS)

        def shuffle(left: Any, right: Any, picks: list[int]) -> Any:
            return ops.shuffle_vector(left, right, ir.VectorType(lane, len(picks))(picks))

        def constant(value: int) -> Any:
            return vector([value] * BLOCKS)

        words, at, counter, key = arguments
        a, b, c, d = (_splat(ops, ops.extract_value(counter, i), BLOCKS) for i in range(4))
        key0, key1 = (_splat(ops, ops.extract_value(key, i), BLOCKS) for i in range(2))
        a = ops.add(a, vector(list(range(BLOCKS))))
        low, half = constant(WORD), constant(32)
        for _ in range(ROUNDS):
            # The high halves hold leftovers, which the masks here and below drop.
            p = ops.mul(ops.and_(a, low), constant(MULTIPLIERS[0]))
            q = ops.mul(ops.and_(c, low), constant(MULTIPLIERS[1]))
            a, c = ops.xor(ops.xor(ops.lshr(q, half), b), key0), ops.xor(ops.xor(ops.lshr(p, half), d), key1)
            b, d = q, p
            key0, key1 = ops.add(key0, constant(KEY_STEPS[0])), ops.add(key1, constant(KEY_STEPS[1]))
        front, back = (ops.or_(ops.and_(x, low), ops.shl(y, half)) for x, y in ((a, b), (c, d)))
        blocks = shuffle(front, back, [i // 2 + i % 2 * BLOCKS for i in range(2 * BLOCKS)])
        target = ops.gep(context.make_array(signature.args[0])(context, ops, words).data, [at])
        ops.store(blocks, ops.bitcast(target, blocks.type.as_pointer()), align=8)

    return numba.void(out, numba.int64, UniTuple(numba.int64, 4), UniTuple(numba.int64, 2)), generate


def _fetch(typing: Any, out: Any, at: Any, table: Any, codes: Any, first: Any, shift: Any) -> Any:
    """out[at + j] = table[(codes[first + j] >> shift) % len(table)] for FETCHED values of j.

    These are plain loads and one store. The compiler would use a vector gather, which under the microcode
    that many Intel processors now run is three times slower.
    """

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(64)
        out, table, codes = (
            context.make_array(signature.args[i])(context, ops, arguments[i]) for i in (0, 2, 3)
        )
        at, (first, shift), mask = arguments[1], arguments[4:], ops.sub(table.nitems, word(1))
        values = ir.VectorType(context.get_data_type(signature.args[2].dtype), FETCHED)(None)
        for lane in range(FETCHED):
            code = ops.zext(ops.load(ops.gep(codes.data, [ops.add(first, word(lane))])), word)
            value = ops.load(ops.gep(table.data, [ops.and_(ops.lshr(code, shift), mask)]))
            values = ops.insert_element(values, value, ir.IntType(32)(lane))
        ops.store(values, ops.bitcast(ops.gep(out.data, [at]), values.type.as_pointer()), align=4)

    return numba.void(out, numba.int64, table, codes, numba.int64, numba.int64), generate


def _nudge(typing: Any, out: Any, x: Any, low: Any, high: Any, at: Any, mask: Any, length: Any) -> Any:
    """out[j] = x[j] ± length for LANES values of j from `at`; minus where code j & mask has an odd number of bits.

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


def _swap(typing: Any, flags: Any, value: Any) -> Any:
    """Set flags[0] and return what it was, atomically."""

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(signature.args[0])(context, ops, arguments[0]).data
        return ops.atomic_rmw("xchg", first, arguments[1], "monotonic")

    return numba.int64(flags, numba.int64), generate


def _splat(ops: Any, value: Any, lanes: int = LANES) -> Any:
    empty, lane = ir.VectorType(value.type, lanes)(None), ir.IntType(32)
    return ops.shuffle_vector(
        ops.insert_element(empty, value, lane(0)), empty, ir.VectorType(lane, lanes)(None)
    )


nudge = intrinsic(_nudge)
philox = intrinsic(_philox)
fetch = intrinsic(_fetch)
swap = intrinsic(_swap)
