"""The guide: a route from the arm to a goal, found off the control tick on the real collision shapes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.kernels.clearance import Room, sweep
from surehand.kernels.follow import Route, speed_profile
from surehand.kernels.route import arc_lengths, connect, line_is_clear, round_corners, shorten, widen
from surehand.messages import JOINTS, Array
from surehand.planning.cartesian import joint_path, line
from surehand.planning.references import Course
from surehand.planning.targets import Targets, goal_pose
from surehand.robot.tcp import tcp_pose
from surehand.safety.space import FreeSpace
from surehand.safety.tube import braking_range
from surehand.scene.goals import Goal

# Searches from roomy to tight: the share of the wanted clearance, its slope in m/rad, and the tries.
SEARCHES = ((1.0, 0.06, 600), (0.5, 0.04, 3000), (0.2, 0.02, 10000), (0.08, 0.01, 20000))
STRAIGHT_TARGETS = 3
# An end that takes a joint further than this, rad, from the best end is another posture of the arm.
SAME_POSTURE, SAME_POSTURE_SEARCHES = 0.8, 2
WIDE_ENOUGH = 0.016  # m
POINT_SPACING = 0.025  # rad
TYPICAL_DOUBT = np.full(JOINTS, 1e-4)  # rad
# How far ahead, in s, moving obstacles are swept: to plan a route, to keep it, and to get out of their way.
PLANNING_HORIZON, KEEPING_HORIZON, FLEEING_HORIZONS = 4.0, 2.0, (1.0, 0.6, 0.3, 0.1)
REFUGE_SAMPLES, REFUGE_TRIES = 800, 60


@dataclass(frozen=True)
class Halt:
    """Lets another thread end a search."""

    flag: Any = field(default_factory=lambda: np.zeros(1, np.uint8))

    def set(self) -> None:
        self.flag[0] = 1


def fitted_space(space: FreeSpace, goal: Goal, start: Array) -> tuple[FreeSpace, Goal]:
    """What stands still in a space, with a goal's limit on tilt. Some goals keep the present orientation."""
    space = space.but(horizon=None)
    here = tcp_pose(space.arm, start)
    if goal.position and not goal.orientation and (goal.max_tilt or goal.linear or goal.approach):
        goal = goal.facing(here[:, :3])
    if goal.max_tilt and not space.upright:
        space = space.but(upright=(*(space.arm.chain[-1, :, :3] @ here[2, :3]).tolist(), goal.max_tilt))
    return space, goal


class Guide:
    """It keeps no state, so threads may share it."""

    def __init__(self, space: FreeSpace) -> None:
        self.space = space
        self.targets = Targets(space)
        self._arm = space.arm

    def ends(self, goal: Goal, start: Array, seed: int) -> list[Array]:
        """The ways to end at a goal, the best first: (n, 7) paths, of one point unless the goal asks for a line.

        Raises an InputError if there is none.
        """
        if goal.linear:
            return [self._line(start, goal_pose(goal)[0], "the straight line")]
        targets = self.targets.all(goal, start, seed)
        if not goal.approach:
            return list(targets[:, None])
        before, ends, errors = goal_pose(goal)[0], [], []
        before[:, 3] -= goal.approach * before[:, 2]
        for target in targets:
            try:
                ends.append(self._line(target, before, "the approach")[::-1])
            except InputError as error:
                errors.append(error)
        if not ends:
            raise errors[0]
        return ends

    def _line(self, start: Array, pose: Array, name: str) -> Array:
        poses = line(tcp_pose(self._arm, start), pose)[1:]
        path = np.vstack([start, joint_path(self._arm, self.targets.bounds, start, poses)])
        if len(path) <= len(poses):
            raise InputError(f"position: {name} leaves the arm's reach", ErrorCode.UNREACHABLE)
        if detail := self.blockage(path, SEARCHES[-1]) or self.targets.lack_of_room(path[-1]):
            raise InputError(f"position: on {name} {detail}", ErrorCode.GOAL_IN_COLLISION)
        return path

    def blockage(self, path: Array, search: tuple[float, float, int] = (0.0, 0.01, 0)) -> str:
        """What stands in the way of an (n, 7) path; empty if nothing."""
        found = sweep(
            self.space.packed, np.ascontiguousarray(path), np.zeros(path.shape), self._room(search, path[:1], path[-1:])
        )
        return self.space.describe(*found).detail

    def course(self, goal: Goal, start: Array, seed: int, halt: Halt) -> Course | None:
        """A course from rest, or None while a moving obstacle bars every way. Raises an InputError if there is none."""
        ends = self.ends(goal, start, seed)
        if not self._arm.settings.planner.guide and len(ends[0]) == 1:
            return self.straight(start, ends[0][0])
        if not self.space.layout.has_movers:
            if (path := self._path(start, ends, SEARCHES, seed, halt)) is None:
                raise InputError("no route to the goal was found among the obstacles", ErrorCode.NO_ROUTE)
            return self.timed(path)
        ahead = Guide(self.space.but(horizon=PLANNING_HORIZON))
        if ahead.is_in_the_way(start):
            return self._refuge(ahead, start, ends[0][0], seed)
        ends = [end for end in ends if not any(map(ahead.is_in_the_way, end))]
        path = ahead._path(start, ends, SEARCHES[:2], seed, halt) if ends else None
        return None if path is None else self.timed(path)

    def is_in_the_way(self, position: Array) -> bool:
        """Whether a moving obstacle's path comes too close to a configuration."""
        return self.space.slack(position, 0.002)[0] < self.space.but(horizon=None).slack(position, 0.002)[0]

    def _path(self, start: Array, ends: list[Array], searches: Any, seed: int, halt: Halt) -> Array | None:
        """A way round an obstacle comes before a swing into another posture, even a straight one."""
        if np.array_equal(ends[0][0], start):
            return np.vstack([start, ends[0][1:] if len(ends[0]) > 1 else start])
        near = [end for end in ends if np.abs(end[0] - ends[0][0]).max() <= SAME_POSTURE]
        if len(near) < len(ends):
            path = self._path_to_any(start, near, searches[:SAME_POSTURE_SEARCHES], seed, halt)
            if path is not None:
                return path
        return self._path_to_any(start, ends, searches, seed, halt)

    def _path_to_any(self, start: Array, ends: list[Array], searches: Any, seed: int, halt: Halt) -> Array | None:
        space, targets = self.space.packed, np.array([end[0] for end in ends])
        for search in searches:
            room = self._room(search, start[None], targets)
            for end in ends[:STRAIGHT_TARGETS]:
                if line_is_clear(space, room, start, end[0]):
                    return np.vstack([start, end])
            if len(path := connect(space, room, start, targets, search[2], seed, halt.flag)):
                end = ends[int(np.abs(targets - path[-1]).sum(axis=1).argmin())]
                path = shorten(space, room, path, seed)
                if room.amount < WIDE_ENOUGH:
                    path = widen(space, room, path, WIDE_ENOUGH)
                return np.vstack([round_corners(space, room, path), end[1:]])
        return None

    def _refuge(self, ahead: "Guide", start: Array, target: Array, seed: int) -> Course | None:
        """The shortest straight move out of every moving obstacle's way, and if it can be, towards the target."""
        random, clearance = np.random.default_rng(seed), self._arm.settings.planner.clearance
        steps = random.normal(size=(REFUGE_SAMPLES, JOINTS)) * random.uniform(0.05, 0.8, (REFUGE_SAMPLES, 1))
        places = np.vstack([start + steps, np.linspace(start, target, 20)]).clip(*self.targets.bounds)
        places = places[
            np.argsort(np.linalg.norm(places - start, axis=1) + 0.7 * np.linalg.norm(places - target, axis=1))
        ]
        roomy = [place for place in places if ahead.space.slack(place, clearance / 2)[1] < 0][:REFUGE_TRIES]
        for horizon in FLEEING_HORIZONS:
            soon = Guide(self.space.but(horizon=horizon))
            for place in [] if soon.is_in_the_way(start) else roomy:
                if soon.straight(start, place).verified:
                    return Course(self.timed(np.array([start, place])).route, verified=True, detour=True)
        return None

    def straight(self, start: Array, target: Array) -> Course:
        """The straight line, whether it is clear or not, and with no speed profile: cheap enough for a tick."""
        points = np.array([start, target])
        clear = line_is_clear(self.space.packed, self._room(SEARCHES[1], points), start, target)
        return Course(Route(points, arc_lengths(points), np.full(2, 1e3)), verified=clear)

    def _room(self, search: tuple[float, float, int], *ends: Array) -> Room:
        places = np.vstack(ends)
        slacks = np.array([self.space.slack(each, 0.1)[0] for each in places])
        asked = np.column_stack([places, np.minimum(0.7 * slacks, slacks - 5e-4)])
        return Room(search[0] * self._arm.settings.planner.clearance, search[1], asked)

    def timed(self, path: Array) -> Course:
        """A clear path, with the speed at which each part of it may be taken."""
        pieces = [
            np.linspace(a, b, max(1, math.ceil(length / POINT_SPACING)), endpoint=False)
            for a, b, length in zip(path[:-1], path[1:], np.diff(arc_lengths(path)), strict=True)
        ]
        points, arm = np.vstack([*pieces, path[-1]]), self._arm
        speeds = speed_profile(
            self.space.packed, arm.limits, braking_range(arm), arm.speed_cap(), TYPICAL_DOUBT, points
        )
        return Course(Route(points, arc_lengths(points), speeds), verified=True)
