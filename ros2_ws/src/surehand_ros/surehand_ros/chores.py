"""A node's periodic work. A timer would fire at any moment of a tick, and wake all of rclpy's executor."""

from collections.abc import Callable

Chore = Callable[[], None]


class Chores:
    """Each waits, once it is due, for a moment that can be spared, but no longer than `patience`. Times are in s."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._schedule: dict[Chore, tuple[float, float]] = {}  # the period, and when it is due

    def add(self, chore: Chore, period: float, now: float) -> None:
        self._schedule[chore] = period, now + period

    def remove(self, chore: Chore) -> None:
        del self._schedule[chore]

    def run(self, now: float, at_leisure: bool) -> None:
        for chore, (period, due) in list(self._schedule.items()):
            if now >= due + (0 if at_leisure else self._patience):
                self.add(chore, period, due if now < due + period else now)
                chore()
