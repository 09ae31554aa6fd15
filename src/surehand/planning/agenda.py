"""The running move, and those whose goals are still being checked."""

from collections.abc import Callable
from typing import Any

from surehand.errors import ErrorCode, InputError, Outcome
from surehand.planning.moves import Move

MAX_WAITING = 16


class Agenda:
    """A request pre-empts the running move only once it is known to be sound."""

    def __init__(self) -> None:
        self.active: Move | None = None
        self._waiting: list[tuple[Move, Callable[[Any], None]]] = []

    @property
    def is_checking(self) -> bool:
        return bool(self._waiting)

    def request(self, move: Move, accept: Callable[[Any], None]) -> None:
        """Queue a move whose `job` checks it. `accept` gets that job's result."""
        self._waiting.append((move, accept))
        if len(self._waiting) > MAX_WAITING:
            _preempt(self._waiting.pop(0)[0])

    def begin(self, move: Move) -> None:
        """Make a move the running one, in place of all that were asked for before it."""
        _preempt(self.active)
        while self._waiting and (older := self._waiting.pop(0)[0]) is not move:
            _preempt(older)
        self.active = move

    def take_checked(self) -> None:
        for move, accept in list(self._waiting):
            if move.outcome is None and move.job and move.job.done():
                try:
                    job, move.job = move.job, None
                    accept(job.result())
                    self.begin(move)
                except InputError as error:
                    move.finish(Outcome(error.code, str(error)))
        self._waiting = [entry for entry in self._waiting if entry[0].outcome is None]

    def end_all(self, outcome: Outcome) -> None:
        for move in [*(move for move, _ in self._waiting), self.active]:
            if move:
                move.finish(outcome)
        self.active, self._waiting = None, []


def _preempt(move: Move | None) -> None:
    if move:
        move.finish(Outcome(ErrorCode.PREEMPTED, "a newer goal took over"))
