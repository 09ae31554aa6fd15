"""Spreads a kernel's samples over threads. The kernels release the interpreter."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from surehand.kernels.lanes import WIDTH
from surehand.kernels.rollout import WHOLE, Part

ROUND_SHARE = 2 / 3  # of the samples that are left, which the next parts hold, one for each thread


def shrinking_parts(samples: int, threads: int) -> list[Part]:
    """Large parts first, as each costs a call, and small ones last, to even out cores that differ in speed."""
    parts, first = [], 0
    while first < samples:
        size = WIDTH * max(1, int(ROUND_SHARE * (samples - first) / threads / WIDTH))
        for _ in range(min(threads, (samples - first) // size)):
            parts.append((first, first + size))
            first += size
    return parts


class Threads:
    def __init__(self, count: int, samples: int) -> None:
        """`samples` is a multiple of WIDTH."""
        self._parts = shrinking_parts(samples, count) if count > 1 else [WHOLE]
        self._helpers = min(count, len(self._parts)) - 1
        self._pool = ThreadPoolExecutor(count, "search")  # it starts a thread only once it is given work

    def run(self, work: Callable[[Part], None]) -> None:
        """Do every part, each in whichever thread is free, this one included, and return when all are done."""
        left = iter(self._parts)

        def take_parts() -> None:
            for part in left:
                work(part)

        others = [self._pool.submit(take_parts) for _ in range(self._helpers)]
        take_parts()
        for other in others:
            other.result()
