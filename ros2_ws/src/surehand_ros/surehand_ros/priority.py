"""Keeps work that can wait out of the ticks' way."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

NICENESS = 10


def workers(count: int = 1) -> ThreadPoolExecutor:
    """Threads that give way to the ticks."""
    return ThreadPoolExecutor(count, initializer=lambda: os.nice(NICENESS))


def give_way() -> None:
    """Lower this process's priority. Linux may share the cores out between sessions first, where niceness counts only
    within each, and `surehand launch` gives every node a session of its own."""
    os.nice(NICENESS)
    if os.getsid(0) == os.getpid():
        with suppress(OSError):  # not every kernel groups by session, and one that does takes ten changes a second
            Path("/proc/self/autogroup").write_text(str(NICENESS))
