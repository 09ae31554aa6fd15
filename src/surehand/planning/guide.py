"""The guide: a route from the arm to a goal, found off the control tick on the real collision shapes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.kernels.clearance import Room
from surehand.kernels.follow import Route, speed_profile
from surehand.kernels.route import arc_lengths, connect, line_is_clear, round_corners, shorten
from surehand.messages import JOINTS, Array
from surehand.planning.targets import Targets
from surehand.safety.space import FreeSpace
from surehand.safety.tube import braking_range

# Searches from roomy to tight: the share of the wanted clearance, its slope in m/rad, and the tries.
SEARCHES = ((1.0, 0.06, 600), (0.5, 0.04, 3000), (0.2, 0.02, 10000), (0.08, 0.01, 20000))
STRAIGHT_TARGETS = 3
POINT_SPACING = 0.025  # rad
TYPICAL_DOUBT = np.full(JOINTS, 1e-4)  # rad


@dataclass(frozen=True)
class Course:
    route: Route
    space: FreeSpace
    verified: bool  # the route is clear in that space


@dataclass(frozen=True)
class Halt:
    """Lets another thread end a search."""

    flag: Any = field(default_factory=lambda: np.zeros(1, np.uint8))

    def set(self) -> None:
        self.flag[0] = 1


class Guide:
    """It keeps no state, so threads may share it."""

    def __init__(self, space: FreeSpace) -> None:
        self.space = space
        self.targets = Targets(space)
        self._arm = space.arm

    def course(self, start: Array, targets: Array, seed: int, halt: Halt) -> Course:
        """A course from rest to one of (n, 7) targets, the best first. Raises an InputError if none is found."""
        if not self._arm.settings.planner.guide:
            return self.straight(start, targets[0])
        space, places = self.space.packed, self._places(np.vstack([start, targets]))
        for share, slope, tries in SEARCHES:
            room = Room(share * self._arm.settings.planner.clearance, slope, places)
            for target in targets[:STRAIGHT_TARGETS]:
                if line_is_clear(space, room, start, target):
                    return self.timed(np.array([start, target]))
            path = connect(space, room, start, targets, tries, seed, halt.flag)
            if len(path):
                return self.timed(round_corners(space, room, shorten(space, room, path, seed)))
        raise InputError("no route to the goal was found among the obstacles", ErrorCode.NO_ROUTE)

    def straight(self, start: Array, target: Array) -> Course:
        """The straight line, whether it is clear or not, and with no speed profile: cheap enough for a tick."""
        points = np.array([start, target])
        share, slope, _ = SEARCHES[1]
        room = Room(share * self._arm.settings.planner.clearance, slope, self._places(points))
        route = Route(points, arc_lengths(points), np.full(2, 1e3))
        return Course(route, self.space, line_is_clear(self.space.packed, room, start, target))

    def _places(self, configurations: Array) -> Array:
        slacks = np.array([self.space.slack(each, 0.1)[0] for each in configurations])
        return np.column_stack([configurations, np.minimum(0.7 * slacks, slacks - 5e-4)])

    def timed(self, path: Array) -> Course:
        """A clear path, with the speed at which each part of it may be taken."""
        lengths = arc_lengths(path)
        pieces = [
            np.linspace(a, b, max(1, math.ceil(length / POINT_SPACING)), endpoint=False)
            for a, b, length in zip(path[:-1], path[1:], np.diff(lengths), strict=True)
        ]
        points, arm = np.vstack([*pieces, path[-1]]), self._arm
        speeds = speed_profile(
            self.space.packed, arm.limits, braking_range(arm), arm.speed_cap(), TYPICAL_DOUBT, points
        )
        return Course(Route(points, arc_lengths(points), speeds), self.space, verified=True)
