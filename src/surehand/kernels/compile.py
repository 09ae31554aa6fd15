"""How kernels are compiled and cached."""

import hashlib
import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from surehand.paths import CACHE

# Fused multiply-adds are welcome, but a NaN must stay a NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


@cache
def _fingerprint(path: Path) -> str:
    """A hash of a module and the kernel modules it imports: numba itself misses a change in a callee's file."""
    source = path.read_text(encoding="utf-8")
    imported = re.findall(r"^from surehand\.kernels\.(\w+) import", source, flags=re.MULTILINE)
    parts = [source, *(_fingerprint(path.with_name(f"{name}.py")) for name in imported)]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(CACHE / "kernels" / _fingerprint(Path(function.__code__.co_filename)))
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that may allocate. It is cached on disk and releases the GIL."""
    return _cached(function, _nrt=True)


def lean[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for a function that allocates nothing, and so skips counting references to its arrays."""
    return _cached(function, _nrt=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into its callers."""
    return numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )


@intrinsic(prefer_literal=True)
def scratch(_: Any, shape: Any, dtype: Any) -> Any:
    """An uninitialised array on the caller's stack. `shape` is a tuple of constants."""
    if not all(isinstance(size, types.IntegerLiteral) for size in shape):
        return None
    sizes, array_type = [size.literal_value for size in shape], types.Array(dtype.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(dtype.dtype), size=math.prod(sizes))
        data.align = 64
        item = dtype.dtype.bitwidth // 8
        strides = [item * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        array = context.make_array(array_type)(context, builder)
        constants = [[context.get_constant(types.intp, n) for n in numbers] for numbers in (sizes, strides)]
        populate_array(array, data, *constants, itemsize=item, meminfo=None)
        return array._getvalue()

    return array_type(shape, dtype), generate
