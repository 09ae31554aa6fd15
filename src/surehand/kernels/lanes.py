"""Scalar-looking kernel code that runs on SIMD lanes, one sample a lane.

`Lanes` is an LLVM float32 vector with overloaded arithmetic. Code that uses only the functions here names no
lane, so the same source also compiles for plain floats.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from surehand.kernels.compile import inline

type Real = Any  # lanes or a float
type Floats = Any  # a contiguous float32 array

_FEATURES = (numba.config.CPU_FEATURES or get_host_cpu_features()).split(",")
AVX512 = "+avx512f" in _FEATURES
WIDTH = 32 if AVX512 else 16  # two registers, so that the processor has a second to work on while the first waits
FAST_PAIRS = ({"+avx512bw", "+avx512vnni"} if AVX512 else {"+avx2"}) <= {*_FEATURES}  # the instructions of `pairs`
CACHE_LINE = 64  # bytes
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_CONTRACT = ["contract"]


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _spread(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    single = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, numba_type, types.float32), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(single, single, _INTEGERS(None))


def _define(function: Any, emit: Callable[..., Any], scalar: Any = None, result: Any = _lanes) -> Any:
    """Teach numba `function` for lanes mixed with scalars, and by `scalar` for scalars alone."""

    @intrinsic
    def lowered(_: Any, operands: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(cgutils.unpack_tuple(builder, values[0]), operands, strict=True)
            return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

        return result(operands), generate

    def unary(x: Any) -> Any:
        return (lambda x: lowered((x,))) if x == _lanes else scalar

    def binary(x: Any, y: Any) -> Any:
        return (lambda x, y: lowered((x, y))) if _lanes in (x, y) else scalar

    def ternary(x: Any, y: Any, z: Any) -> Any:
        return (lambda x, y, z: lowered((x, y, z))) if _lanes in (x, y, z) else scalar

    choose = (unary, binary, ternary)[emit.__code__.co_argcount - 2]
    overload(function, strict=False, jit_options={"forceinline": True})(choose)
    return function


def primitive(emit: Callable[..., Any], scalar: Any = None, result: Any = _lanes) -> Callable[..., Real]:
    """A function for kernels. `emit` takes an LLVM builder and up to three vectors; `scalar` is for scalars alone."""
    return _define(lambda *operands: scalar(*operands), emit, scalar, result)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS])
        callee = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(callee, [value])

    return emit


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * WIDTH)), _FLOATS)


def _any_below(builder: Any, x: Any, y: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([127] * WIDTH)), _FLOATS)


for _operator in (operator.add, operator.iadd):
    _define(_operator, lambda b, x, y: b.fadd(x, y, flags=_CONTRACT))
_define(operator.sub, lambda b, x, y: b.fsub(x, y, flags=_CONTRACT))
_define(operator.mul, lambda b, x, y: b.fmul(x, y, flags=_CONTRACT))
_define(operator.truediv, lambda b, x, y: b.fdiv(x, y))
_define(operator.neg, lambda b, x: b.fneg(x))
_define(abs, _llvm("fabs"))

# Where either operand is NaN, `larger` and `smaller` return the second.
larger = primitive(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), lambda x, y: x if x > y else y)
smaller = primitive(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y), lambda x, y: x if x < y else y)
sqrt = primitive(_llvm("sqrt"), lambda x: math.sqrt(x))
any_below = primitive(_any_below, lambda x, y: x < y, types.boolean)
like = primitive(lambda b, x, y: y, lambda x, y: y)  # the second, as lanes if the first is
_nearest = primitive(_llvm("rint"), lambda x: math.floor(x + 0.5))
_exp2_whole = primitive(_power_of_two, lambda x: 2.0**x)
_log2_whole = primitive(_exponent, lambda x: math.floor(math.log2(x)))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, numba_type, types.intp) for value, numba_type in pairs]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), _FLOATS.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The WIDTH numbers of a contiguous float32 array that start at an index tuple."""
    if _holds_lanes(array):
        return _lanes(array, index), lambda c, b, s, v: b.load(_address(c, b, s, v), align=4, typ=_FLOATS)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or a scalar WIDTH times, from an index tuple on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _spread(context, builder, values[2], value)
        builder.store(vector, _address(context, builder, signature, values), align=4)

    if _holds_lanes(array):
        return types.void(array, index, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring into the cache what `load` or `store` will touch at an index tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, word = (
            builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t),
            cgutils.int32_t,
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        callee = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, nearest_cache, data = word(0), word(3), word(1)
        for offset in range(0, 4 * WIDTH, CACHE_LINE):
            builder.call(callee, [builder.gep(address, [word(offset)]), to_read, nearest_cache, data])

    if _holds_lanes(array):
        return types.void(array, index), generate


@inline
def exp(x: Real) -> Real:
    """e to the x, within 4e-6 of it for |x| < 80."""
    power = smaller(115.0, larger(-115.0, x * 1.4426950408889634))
    whole = _nearest(power)
    f = power - whole
    return _exp2_whole(whole) * (0.99999926 + f * (0.69312181 + f * (0.24024745 + f * (0.05591786 + f * 0.00957010))))


@inline
def log(x: Real) -> Real:
    """The natural logarithm of a positive number, within 2e-6 of it."""
    whole = _log2_whole(x * math.sqrt(2))
    rest = x * _exp2_whole(-whole)
    r = (rest - 1.0) / (rest + 1.0)
    s = r * r
    return whole * math.log(2) + r * (2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7))))


def sincos(angle: Real) -> tuple[Real, Real]:
    """Sine and cosine: exact for a float, and within 1e-6 for lanes."""
    return math.sin(angle), math.cos(angle)


@overload(sincos, strict=False, jit_options={"forceinline": True})
def _choose_sincos(angle: Any) -> Any:
    def from_half_angle(angle: Real) -> tuple[Real, Real]:
        x = 0.5 * angle - math.pi * _nearest(angle * (0.5 / math.pi))
        s = x * x
        sine = x * (1 + s * (-0.166666567 + s * (0.00833301009 + s * (-0.00019806185 + s * 2.59924065e-06))))
        cosine = 1 + s * (-0.499999303 + s * (0.0416639455 + s * (-0.00138556425 + s * 2.31886616e-05)))
        twice = sine + sine
        return twice * cosine, 1 - twice * sine

    return from_half_angle if angle == _lanes else sincos


def aligned(shape: tuple[int, ...]) -> Floats:
    """A float32 array of zeros that starts on a cache line."""
    size = int(np.prod(shape))
    raw = np.zeros(size + CACHE_LINE // 4, np.float32)
    start = -raw.ctypes.data % CACHE_LINE // 4
    return raw[start : start + size].reshape(shape)


def padded(count: int) -> int:
    """The least multiple of WIDTH that holds `count` samples."""
    return -(-count // WIDTH) * WIDTH
