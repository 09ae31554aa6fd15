"""A move, from the request to its outcome."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

from surehand.errors import ErrorCode
from surehand.planning.guide import Course, Halt
from surehand.planning.targets import GoalError
from surehand.scene.goals import Goal


@dataclass(frozen=True)
class Outcome:
    code: ErrorCode
    message: str = ""


@dataclass(eq=False)
class Move:
    """Callers read `outcome`, which is None until the move has ended, `error` and `progress`."""

    goal: Goal
    timeout: float  # s of the arm's time
    streamed: bool = False
    outcome: Outcome | None = None
    error: GoalError = field(default_factory=GoalError)
    course: Course | None = None
    along: float = 0.0  # rad along the course
    ending: Outcome | None = None  # the outcome that waits for the arm to be at rest
    job: Future[Any] | None = None  # the guide's work under way
    halt: Halt = field(default_factory=Halt)
    targets: Any = None
    ticks: int = 0
    stalled_ticks: int = 0
    vetoed_ticks: int = 0
    stopping_ticks: int = 0
    replans: int = 0
    hindrance: str = ""  # the last thing that held the arm back

    @property
    def progress(self) -> float:
        """The share of the route that lies behind the arm."""
        return min(1.0, self.along / max(self.course.route.lengths[-1], 1e-9)) if self.course else 0.0

    def finish(self, outcome: Outcome) -> None:
        self.halt.set()
        if self.job:
            self.job.cancel()
        self.outcome = self.outcome or outcome


class AtOnce(Executor):
    """Runs the guide in the caller's thread, so that a lockstep run repeats exactly."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future
