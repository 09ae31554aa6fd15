"""What the search is asked to stay near: a route, a timetable or a moving target."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surehand.kernels.follow import Route, follow, track
from surehand.messages import Array
from surehand.robot.arm import Arm

CURVING_TIME = 0.1  # s for which a streamed target's acceleration is believed


class Reference(Protocol):
    verified: bool  # it is known to be clear of the scene

    def unroll(self, arm: Arm, start: Array, speed_cap: Array, steps: int, now: float) -> tuple[Array, Array]:
        """The (steps, 7) commands that follow it from a (3, 7) state one tick after `now`, and the positions."""

    @property
    def end(self) -> Array:
        """Where it leaves the arm."""

    @property
    def progress(self) -> float:
        """The share that lies behind the arm."""

    def is_running(self, now: float) -> bool:
        """Whether it is still moving by its own clock, so that being at its end is no arrival."""


@dataclass(eq=False)
class Course:
    """A route, taken as fast as its speed profile allows."""

    route: Route
    verified: bool
    detour: bool = False  # it leads out of a moving obstacle's way, and not to the goal
    along: float = 0.0  # rad

    def unroll(self, arm: Arm, start: Array, speed_cap: Array, steps: int, now: float) -> tuple[Array, Array]:
        commands, positions, self.along = follow(
            self.route, self.along, arm.actuator, arm.limits, arm.chain, speed_cap, start, steps
        )
        return commands, positions

    @property
    def end(self) -> Array:
        return self.route.points[-1]

    @property
    def progress(self) -> float:
        return min(1.0, self.along / max(self.route.lengths[-1], 1e-9))

    def is_running(self, now: float) -> bool:
        return False

    @property
    def ahead(self) -> Array:
        """The (n ≥ 2, 7) points that the arm has yet to pass."""
        return self.route.points[min(np.searchsorted(self.route.lengths, self.along), len(self.route.points) - 2) :]


@dataclass(eq=False)
class Timetable:
    """A position for each tick. Its first row is due one tick after it is first unrolled."""

    positions: Array
    verified: bool
    row: int = -1  # due at the present tick

    def unroll(self, arm: Arm, start: Array, speed_cap: Array, steps: int, now: float) -> tuple[Array, Array]:
        self.row += 1
        rows = self.positions.take(range(self.row, self.row + steps + 1), axis=0, mode="clip")
        return track(rows, arm.actuator, arm.limits, arm.chain, speed_cap, start)

    @property
    def due(self) -> Array:
        return self.positions[min(max(self.row, 0), len(self.positions) - 1)]

    def trails(self, position: Array) -> float:
        """By how much the furthest joint is off, rad, while the timetable runs."""
        return float(np.abs(position - self.due).max()) * self.is_running(0.0)

    @property
    def end(self) -> Array:
        return self.positions[-1]

    @property
    def progress(self) -> float:
        return min(1.0, (self.row + 1) / len(self.positions))

    def is_running(self, now: float) -> bool:
        return self.row < len(self.positions)


@dataclass(eq=False)
class Pursuit:
    """A streamed target, carried forward by its motion until the next one is overdue."""

    end: Array
    velocity: Array
    acceleration: Array
    time: float  # when the target was at `end`, on the planner's clock
    expiry: float
    verified: bool = True
    progress: float = 0.0

    def unroll(self, arm: Arm, start: Array, speed_cap: Array, steps: int, now: float) -> tuple[Array, Array]:
        ages = (now - self.time + arm.settings.period * np.arange(1, steps + 2)) * self.is_running(now)
        curving = np.minimum(ages, CURVING_TIME)
        travel = np.outer(ages, self.velocity) + np.outer(curving * (ages - curving / 2), self.acceleration)
        rows = np.clip(self.end + travel, arm.limits.lower, arm.limits.upper)
        return track(rows, arm.actuator, arm.limits, arm.chain, speed_cap, start)

    def is_running(self, now: float) -> bool:
        return now < self.expiry and bool(self.velocity.any())
