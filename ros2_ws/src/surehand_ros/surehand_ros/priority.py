"""Puts the ticks ahead of other work, and keeps work that can wait out of their way."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

NICENESS = 10


class Rank(IntEnum):
    """How far a real-time priority is above the setting's."""

    LATE_SEARCH = 0  # its tick's command has left
    MODELS = 1
    PLANNER = 2  # three stages wake for a state, and the tick waits for this one alone
    SAFETY = 3


class Priority:
    """A process's real-time priority. `lowest` is that of the first rank, or 0 to take none."""

    def __init__(self, lowest: int) -> None:
        self._lowest, self._taken = lowest, 0

    def take(self, rank: Rank) -> None:
        """For every thread and those that they start, if the user may. One that has been given a policy, or has
        given way, is left as it is."""
        if not self._lowest:
            return
        for thread in [int(task.name) for task in Path("/proc/self/task").iterdir()]:
            with suppress(OSError):  # not allowed, not supported, or the thread has ended
                if os.sched_getscheduler(thread) == os.SCHED_OTHER and os.getpriority(os.PRIO_PROCESS, thread) <= 0:
                    os.sched_setscheduler(thread, os.SCHED_RR, os.sched_param(self._lowest + rank))
                    if thread == os.getpid():
                        self._taken = self._lowest + rank

    def give_up(self) -> None:
        """In the main thread. Python takes a while to end, and five of them in real time would hold every core."""
        if self._taken:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            self._taken = 0

    @contextmanager
    def lowered(self, rank: Rank) -> Iterator[None]:
        """For a while, in the main thread."""
        if not self._taken:
            yield
            return
        os.sched_setparam(0, os.sched_param(self._lowest + rank))
        try:
            yield
        finally:
            os.sched_setparam(0, os.sched_param(self._taken))


def _step_back() -> None:
    """Of the calling thread. Niceness counts for nothing in real time."""
    os.nice(NICENESS)
    if os.sched_getparam(0).sched_priority:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def workers(count: int = 1) -> ThreadPoolExecutor:
    """Threads that give way to the ticks."""
    return ThreadPoolExecutor(count, initializer=_step_back)


def give_way() -> None:
    """Lower this process's priority. Linux may share the cores out between sessions first, where niceness counts only
    within each, and `surehand launch` gives every node a session of its own."""
    _step_back()
    if os.getsid(0) == os.getpid():
        with suppress(OSError):  # not every kernel groups by session, and one that does takes ten changes a second
            Path("/proc/self/autogroup").write_text(str(NICENESS))
