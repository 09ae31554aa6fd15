"""Compiles lanes code for a CUDA thread, which is one lane wide.

`scratch` stays the CPU's own, since `cuda.local.array` makes every thread fill its arrays with zeros first.
"""

import math
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda, float32

from surehand.kernels import lanes


def _store(array: Any, index: Any, value: float) -> None:
    array[index] = value


# An integer makes a float32 a float64, so these cast back.
FOR_ONE_LANE: dict[Any, Callable[..., Any]] = {
    lanes.load: lambda array, index: array[index],
    lanes.store: _store,
    lanes.like: lambda _, y: float32(y),
    lanes.larger: lambda x, y: float32(x) if float32(x) > float32(y) else float32(y),
    lanes.smaller: lambda x, y: float32(x) if float32(x) < float32(y) else float32(y),
    lanes.sqrt: lambda x: math.sqrt(float32(x)),
    lanes.sincos: lambda x: (math.sin(float32(x)), math.cos(float32(x))),
    lanes.any_below: lambda x, y: x < y,
}


@cache
def for_thread(function: Any) -> Any:
    """A kernel function, and all that it calls, as device functions. They are given WIDTH = 1."""
    return cuda.jit(FOR_ONE_LANE.get(function) or _redefined(function.py_func), device=True, forceinline=True)


def _redefined(function: Any) -> Any:
    code, scope = function.__code__, function.__globals__ | {"WIDTH": 1}
    scope |= {name: _converted(scope[name]) for name in code.co_names if name in scope}
    return FunctionType(code.replace(co_consts=_converted(code.co_consts)), scope)


def _converted(value: Any) -> Any:
    """Beside lanes a Python float counts as a float32, and so it must beside a thread's numbers."""
    if type(value) is tuple:
        return tuple(map(_converted, value))
    if hasattr(value, "py_func") or any(value is each for each in FOR_ONE_LANE):
        return for_thread(value)
    return np.float32(value) if isinstance(value, float) else value
