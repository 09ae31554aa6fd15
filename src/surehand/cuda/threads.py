"""Compiles lanes code for a CUDA thread, which is one lane wide."""

import ast
import inspect
import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import cuda, float32

from surehand.kernels import lanes


def _store(array: Any, index: Any, value: float) -> None:
    array[index] = value


# Numba's literals are float64, so these cast back to float32.
_FOR_ONE_LANE: dict[Any, Callable[..., Any]] = {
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
    return cuda.jit(_FOR_ONE_LANE.get(function) or _redefined(function.py_func), device=True, forceinline=True)


def _redefined(function: Any) -> Any:
    scope = function.__globals__ | {"WIDTH": 1, "cuda": cuda}
    for name in function.__code__.co_names:
        value = scope.get(name)
        if hasattr(value, "py_func") or any(value is each for each in _FOR_ONE_LANE):
            scope[name] = for_thread(value)
    # Numba knows a thread's own array only by its dotted name, so that one name is changed in the text.
    module: Any = ast.parse(re.sub(r"\bscratch\(", "cuda.local.array(", inspect.getsource(function)))
    module.body[0].decorator_list.clear()
    ast.increment_lineno(module, function.__code__.co_firstlineno - 1)
    exec(compile(module, function.__code__.co_filename, "exec"), scope)
    return scope[function.__name__]
