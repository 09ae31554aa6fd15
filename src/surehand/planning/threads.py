"""Spreads a kernel's samples over threads. The kernels release the interpreter."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from surehand.kernels.rollout import Part


class Threads:
    def __init__(self, count: int) -> None:
        self._parts = [(index, count) for index in range(count)]
        self._pool = ThreadPoolExecutor(count, "search")  # it starts a thread only once it is given work

    def run(self, work: Callable[[Part], None]) -> None:
        """Do every part, the first in this thread, and return when all are done."""
        others = [self._pool.submit(work, part) for part in self._parts[1:]]
        work(self._parts[0])
        for other in others:
            other.result()
