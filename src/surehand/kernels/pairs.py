"""Lanes whose bits hold two 16-bit integers each, or a 32-bit sum of their products. Only where FAST_PAIRS holds.

A 16-bit integer stands for a number in steps of 1 / ONE, so it saturates at ±16.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from surehand.kernels.lanes import AVX512, WIDTH, primitive

ONE, GREATEST = 2**11, 2**15 - 1
_PIECES = 32  # of the table for swish: as many as an AVX-512 register holds
_PACK, _TIMES = ("avx512.packssdw.512", "avx512.pmul.hr.sw.512") if AVX512 else ("avx2.packssdw", "avx2.pmul.hr.sw")
_BYTES = ir.VectorType(ir.IntType(8), 4 * WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_SUMS, _HALVES = ir.VectorType(ir.IntType(32), WIDTH), ir.VectorType(ir.IntType(16), 2 * WIDTH)


def _each(value: int) -> Any:
    return _HALVES([value] * _HALVES.count)


def _pick(builder: Any, x: Any, y: Any, indices: Any) -> Any:
    return builder.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), len(indices))([*indices]))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def _x86(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """An instruction that LLVM has no general form of, on each of the two registers that the vectors fill."""

    def register(value: Any, index: int) -> Any:
        size = getattr(value.type, "count", 0) // 2
        return _pick(builder, value, value, range(index * size, (index + 1) * size)) if size else value

    half = ir.VectorType(result.element, result.count // 2)
    low, high = (_call(builder, f"x86.{name}", half, *(register(x, i) for x in operands)) for i in (0, 1))
    return _pick(builder, low, high, range(result.count))


def _greater(builder: Any, x: Any, y: Any, kind: str = "s") -> Any:
    halves = (builder.bitcast(each, _HALVES) for each in (x, y))
    return _call(builder, f"{kind}max.v{_HALVES.count}i16", _HALVES, *halves)


def _size(builder: Any, x: Any) -> Any:
    return _call(builder, f"abs.v{_HALVES.count}i16", _HALVES, builder.bitcast(x, _HALVES), ir.IntType(1)(0))


def _rounded(builder: Any, x: Any) -> Any:
    if not AVX512:
        return _x86(builder, "avx.cvt.ps2dq.256", _SUMS, x)
    every_lane, present_rounding = ir.IntType(16)(-1), ir.IntType(32)(4)
    return _x86(builder, "avx512.mask.cvtps2dq.512", _SUMS, x, _SUMS(None), every_lane, present_rounding)


def _shifted(builder: Any, total: Any, bits: Any) -> Any:
    return builder.ashr(builder.bitcast(total, _SUMS), builder.bitcast(bits, _SUMS))


def _pair(builder: Any, low: Any, high: Any) -> Any:
    packed = _x86(builder, _PACK, _HALVES, builder.bitcast(low, _SUMS), builder.bitcast(high, _SUMS))
    # That instruction takes four of one, then four of the other.
    return _pick(builder, packed, packed, [i // 8 * 8 + i % 8 // 2 + i % 2 * 4 for i in range(_HALVES.count)])


def _add_products(builder: Any, total: Any, x: Any, y: Any) -> Any:
    wide = ir.VectorType(ir.IntType(32), _HALVES.count)
    products = builder.mul(*(builder.sext(builder.bitcast(each, _HALVES), wide) for each in (x, y)))
    low, high = (_pick(builder, products, products, range(i, _HALVES.count, 2)) for i in (0, 1))
    return builder.add(builder.bitcast(total, _SUMS), builder.add(low, high))


def _dip_table() -> Any:
    """(3, _PIECES): parabolas over −1 to 1, the square's factor first, that fit a σ(−a) in steps of 2⁻¹⁶."""
    across = np.cos(np.linspace(0, np.pi, 33))
    a = (np.arange(_PIECES) + (across[:, None] + 1) / 2) * (GREATEST + 1) / ONE / _PIECES
    return np.rint(2**16 * np.polyfit(across, a / (1 + np.exp(a)), 2)).astype(int)


def _looked_up(builder: Any, table: Any, piece: Any) -> Any:
    """Entries of a table of _PIECES. AVX2 picks the bytes of eight at a time, and gives 0 for an index over 127."""
    if AVX512:
        return _x86(builder, "avx512.permvar.hi.512", _HALVES, _HALVES(2 * table.tolist()), piece)
    found = _BYTES(None)
    both_bytes = builder.bitcast(builder.add(builder.mul(piece, _each(0x0202)), _each(0x0100)), _BYTES)
    for part, entries in enumerate(table.astype(np.int16).view(np.int8).reshape(-1, 16).tolist()):
        start, lift = (_BYTES([value] * _BYTES.count) for value in (16 * part, 128 - 16))
        index = _call(builder, f"uadd.sat.v{_BYTES.count}i8", _BYTES, builder.sub(both_bytes, start), lift)
        found = builder.or_(found, _x86(builder, "avx2.pshuf.b", _BYTES, _BYTES(4 * entries), index))
    return builder.bitcast(found, _HALVES)


def _swish(builder: Any, x: Any) -> Any:
    """max(x, 0) − |x| σ(−|x|). The top five bits of |x| choose a parabola, and the others the place on it."""

    def times(a: Any, b: Any) -> Any:
        return _x86(builder, _TIMES, _HALVES, a, b)  # a b / 2¹⁵, rounded

    size = _size(builder, x)
    piece, across = builder.lshr(size, _each(10)), builder.xor(builder.shl(size, _each(6)), _each(-(2**15)))
    square, slope, level = (_looked_up(builder, row, piece) for row in _dip_table())
    dip = builder.add(level, times(builder.add(slope, times(square, across)), across))
    return builder.sub(_greater(builder, x, _each(0)), times(dip, _each(ONE // 2)))


def _any_saturated(builder: Any, x: Any) -> Any:
    mask = builder.icmp_unsigned(">=", builder.bitcast(x, _HALVES), _each(GREATEST))
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(_HALVES.count)), ir.IntType(_HALVES.count)(0))


# From and to 32-bit integers. What does not fit, and a NaN, rounds to the least of them.
rounded = primitive(lambda b, x: b.bitcast(_rounded(b, x), _FLOATS))
from_integer = primitive(lambda b, x: b.sitofp(b.bitcast(x, _SUMS), _FLOATS))
shifted = primitive(lambda b, x, bits: b.bitcast(_shifted(b, x, bits), _FLOATS))

pair = primitive(lambda b, low, high: b.bitcast(_pair(b, low, high), _FLOATS))  # of two such integers, saturated
add_pair_products = primitive(lambda b, total, x, y: b.bitcast(_add_products(b, total, x, y), _FLOATS))
pair_swish = primitive(lambda b, x: b.bitcast(_swish(b, x), _FLOATS))  # within 6e-4

# A running `top` starts at zero, and follows either the values or their sizes.
pair_top = primitive(lambda b, top, x: b.bitcast(_greater(b, top, x), _FLOATS))
pair_top_size = primitive(lambda b, top, x: b.bitcast(_greater(b, top, _size(b, x), "u"), _FLOATS))
any_saturated = primitive(_any_saturated, result=types.boolean)
