"""Watches for what can hold up a tick unseen: the garbage collector, and a kernel that was not run at start-up."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


class Pauses(event.Listener):
    def __init__(self) -> None:
        self.longest_collection = 0.0  # s
        self.compilations = 0  # times that numba compiled a kernel, or loaded one from its cache
        self._collecting_since = 0.0

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Count the pauses of every thread."""
        gc.callbacks.append(self._on_collection)
        try:
            with event.install_listener("numba:compiler_lock", self):
                yield
        finally:
            gc.callbacks.remove(self._on_collection)

    def _on_collection(self, phase: str, _: Any) -> None:
        if phase == "start":
            self._collecting_since = time.monotonic()
        else:
            self.longest_collection = max(self.longest_collection, time.monotonic() - self._collecting_since)

    def on_start(self, _: event.Event) -> None:
        self.compilations += 1

    def on_end(self, _: event.Event) -> None:
        pass
