"""A measured figure and its target, and how cases are spread over the cores."""

import multiprocessing
import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt, "=": operator.eq}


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


def in_parallel(function: Callable[[Any], Any], cases: Sequence[Any], label: str) -> list[Any]:
    """One process a core, so that each case has a core to itself."""
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        return list(tqdm(pool.map(function, cases), label, len(cases), disable=None, leave=False))
