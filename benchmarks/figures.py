"""A measured figure and its target, and how cases are spread over the cores."""

import hashlib
import multiprocessing
import operator
import os
import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from surehand.paths import CACHE, SHARE
from surehand.studies.intervals import interval

COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt, "=": operator.eq}
SOURCES = ("benchmarks", "config", "requirements", "sim", "src")
_KEPT_IN: ContextVar[Path | None] = ContextVar("kept_in", default=None)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    target: str | None = None
    met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.target is None else f"  target {self.target}: {'met' if self.met else 'MISSED'}"
        return f"{self.name:<64} {self.value:>10.4g} {self.unit:<8}{verdict}"


def figure(name: str, value: float, unit: str = "", target: str | None = None) -> Figure:
    """`target` is a comparison and a number, such as ">= 97"."""
    if target is None:
        return Figure(name, float(value), unit)
    comparison, limit = target.split()
    return Figure(name, float(value), unit, target, bool(COMPARISONS[comparison](value, float(limit))))


@contextmanager
def resumable(benchmark: str, options: object) -> Iterator[None]:
    """Inside, `in_parallel` keeps each finished case. They are dropped at the end, unless the run is cut short."""
    folder = CACHE / "benchmarks" / f"{benchmark}-{_digest(options)}"
    outside = _KEPT_IN.set(folder)
    try:
        yield
    finally:
        _KEPT_IN.reset(outside)
    shutil.rmtree(folder, ignore_errors=True)


def in_parallel(function: Callable[[Any], Any], cases: Sequence[Any], label: str) -> list[Any]:
    """One process a core, so that each case has a core to itself. A `resumable` run skips what it has finished."""
    folder, source = _KEPT_IN.get(), _source_digest()
    files = [folder and folder / _digest((source, label, function, *each)) for each in enumerate(cases)]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(_recall_or_run, function), cases, files)
        return list(tqdm(results, label, len(cases), disable=None, leave=False))


def _recall_or_run(function: Callable[[Any], Any], case: Any, file: Path | None) -> Any:
    if file and file.exists():
        return pickle.loads(file.read_bytes())
    result = function(case)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps(result))
        unfinished.replace(file)
    return result


def _digest(value: object) -> str:
    return hashlib.sha256(pickle.dumps(value)).hexdigest()[:24]


def _source_digest() -> str:
    """Of everything that a result depends on, so that one from before an edit is never reported."""
    files = sorted(file for folder in SOURCES for file in (SHARE / folder).rglob("*") if file.is_file())
    return _digest([file.read_bytes() for file in files if "__pycache__" not in file.parts])


def with_interval(name: str, values: Any, scale: float, unit: str, target: str | None = None) -> Iterator[Figure]:
    """The mean of a value for each seed, which the target is for, and its 95% limits."""
    mean, lower, upper = scale * interval(values)
    yield figure(name, mean, unit, target)
    yield figure(f"{name}, lower limit", lower, unit)
    yield figure(f"{name}, upper limit", upper, unit)
