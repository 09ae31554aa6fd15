"""A move, from the request to its outcome."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

from surehand.errors import Outcome
from surehand.planning.guide import Halt
from surehand.planning.references import Reference, Timetable
from surehand.planning.targets import GoalError
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal


@dataclass(eq=False)
class Move:
    """Callers read `outcome`, which is None until the move has ended, `error` and `progress`."""

    goal: Goal
    timeout: float  # s of the arm's time
    streamed: bool = False
    outcome: Outcome | None = None
    error: GoalError = field(default_factory=GoalError)
    ending: Outcome | None = None  # the outcome that waits for the arm to be at rest
    reference: Reference | None = None
    timetable: Timetable | None = None  # what follows once the goal, its first row, is reached
    path_tolerance: float = 0.0
    upright: tuple[float, ...] = ()  # as in FreeSpace
    job: Future[Any] | None = None  # the guide's work under way
    halt: Halt = field(default_factory=Halt)
    checked_space: FreeSpace | None = None  # in which the reference was last known to be clear
    next_look: int = 0  # the move's tick at which the guide may be asked again
    mark: Any = None  # where the arm last made headway
    ticks: int = 0
    stalled_ticks: int = 0
    vetoed_ticks: int = 0
    veto: str = ""  # the cause of those
    stopping_ticks: int = 0
    stalls: int = 0
    moving: bool = False  # the last action proposed was not a stop
    hindrance: str = ""  # the last thing that held the arm back

    @property
    def progress(self) -> float:
        return self.reference.progress if self.reference and not self.timetable else 0.0

    def explained(self, failure: str) -> str:
        """A failure's message, with what last held the arm back."""
        return f"{failure}: {self.hindrance}" if self.hindrance else failure

    def finish(self, outcome: Outcome) -> None:
        self.halt.set()
        if self.job:
            self.job.cancel()
        self.outcome = self.outcome or outcome


class AtOnce(Executor):
    """Runs the guide in the caller's thread, so that a lockstep run repeats exactly."""

    def __init__(self) -> None:
        self.seconds = 0.0  # spent so far

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        began = time.perf_counter()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        self.seconds += time.perf_counter() - began
        return future
