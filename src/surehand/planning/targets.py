"""From a goal to the joint positions that meet it, or to the reason why none does."""

from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from surehand.errors import ErrorCode, InputError
from surehand.kernels.kinematics import pose_error, solve_ik_batch
from surehand.messages import JOINTS, Array
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal

LEAST_SLACK = 0.0008  # m or rad beyond the gate's margins: room for the tube of an arm at a crawl
IK_ROUNDS = (96, 512, 2048)  # seeds; a round runs only if those before found too few solutions
IK_PULL = 0.15
IK_TOLERANCE_SHARE = 0.3
ENOUGH_SOLUTIONS, MAX_SOLUTIONS = 6, 24
CRAMPED_SLACK = 0.003  # m: with less, the tolerances are used to gain room
NUDGES, NUDGE_SHARE = 150, 0.55
DISTINCT = 0.15  # rad
CRAMPED_TIME = 1.0  # s of travel that a solution with CRAMPED_SLACK counts as


@dataclass(frozen=True)
class GoalError:
    """How far the arm is from a goal. What the goal leaves free is zero."""

    position: float = 0.0  # m
    orientation: float = 0.0  # rad
    joints: float = 0.0  # rad, the largest

    def share(self, goal: Goal) -> float:
        """The largest share of a tolerance."""
        return max(
            self.position / goal.position_tolerance,
            self.orientation / goal.orientation_tolerance,
            self.joints / goal.joint_tolerance,
        )


def goal_pose(goal: Goal) -> Array:
    """(1, 3, 4)."""
    rotation = pin.Quaternion(np.array(goal.orientation or (0.0, 0.0, 0.0, 1.0))).matrix()
    return np.ascontiguousarray(np.column_stack([rotation, np.array(goal.position)])[None])


def goal_error(arm: Arm, goal: Goal, position: Array) -> GoalError:
    if goal.joints is not None:
        return GoalError(joints=float(np.abs(position - goal.joints).max()))
    distance, angle = pose_error(arm.chain, position, goal_pose(goal))
    return GoalError(distance, angle if goal.orientation else 0.0)


class Targets:
    def __init__(self, space: FreeSpace) -> None:
        self._space, self._arm = space, space.arm
        lower, upper = space.packed.bounds
        for deceleration, offset, lower_end, upper_end in space.arm.limits.tapers:
            dead_zone = offset**2 / (2 * deceleration)  # where the velocity limit is zero
            lower, upper = np.maximum(lower, lower_end + dead_zone), np.minimum(upper, upper_end - dead_zone)
        self.bounds = np.array([lower + 2 * LEAST_SLACK, upper - 2 * LEAST_SLACK])

    def all(self, goal: Goal, near: Array, seed: int) -> Array:
        """(n, 7) distinct, clear solutions, the best from `near` first. Raises an InputError if there is none."""
        if goal.joints is not None:
            return self._of_joints(goal)
        random, found, least_error = np.random.default_rng(seed), np.empty((0, JOINTS)), (np.inf, np.inf)
        slacks: list[tuple[float, int]] = []
        for count in IK_ROUNDS:
            seeds = random.uniform(self.bounds[0], self.bounds[1], (count, JOINTS))
            seeds[:2] = near.clip(*self.bounds)
            solutions, errors = self._solve(goal, near, np.resize([0.0, IK_PULL], count), seeds)
            least_error = min(least_error, tuple(errors[errors @ (1, 0.1) == (errors @ (1, 0.1)).min()][0]))
            found = np.vstack([found, solutions])
            slacks += [self._space.slack(each, self._arm.settings.planner.clearance) for each in solutions]
            if sum(slack >= LEAST_SLACK for slack, _ in slacks) >= ENOUGH_SOLUTIONS:
                break
        if not slacks:
            miss = f"{least_error[0] * 1000:.0f} mm" + (
                f" and {np.degrees(least_error[1]):.0f}°" if goal.orientation else ""
            )
            raise InputError(f"position: out of reach; the nearest pose found is {miss} away", ErrorCode.UNREACHABLE)
        if -goal.position_tolerance < max(slacks)[0] < CRAMPED_SLACK:
            nudged = self._nudged(goal, found[slacks.index(max(slacks))], random)
            found = np.vstack([found, extra := self._solve(nudged, near, np.zeros(len(found)), found.copy())[0]])
            slacks += [self._space.slack(each, self._arm.settings.planner.clearance) for each in extra]
        self._require_room("position", *max(slacks))
        room = np.array([slack for slack, _ in slacks])
        return self._best_first(found[room >= LEAST_SLACK], room[room >= LEAST_SLACK], near)

    def _nudged(self, goal: Goal, solution: Array, random: np.random.Generator) -> Goal:
        """The pose, well inside the goal's tolerances, that leaves a solution the most room."""
        best, most, offset = goal, self._space.slack(solution, CRAMPED_SLACK)[0], np.zeros((2, 3))
        ranges = NUDGE_SHARE * np.array([[goal.position_tolerance], [goal.orientation_tolerance]])
        for spread in np.geomspace(0.6, 0.1, NUDGES):
            trial = offset + random.normal(0, spread, (2, 3))
            trial /= np.maximum(1, np.linalg.norm(trial, axis=1, keepdims=True))
            shift, turn = trial * ranges
            moved = goal.model_copy(update={"position": tuple(shift + goal.position)})
            moved = moved.facing(pin.exp3(turn) @ goal_pose(goal)[0, :, :3]) if goal.orientation else moved
            for candidate in self._solve(moved, solution, np.zeros(1), solution[None].copy())[0]:
                if (slack := self._space.slack(candidate, 2 * CRAMPED_SLACK)[0]) > most + 5e-5:
                    best, most, offset = moved, slack, trial
        return best

    def nearby(self, goal: Goal, near: Array, anchor: Array | None = None, pull: float = 0.0) -> Array | None:
        """The clear solution that lies next to a configuration, if there is one."""
        solutions, _ = self._solve(
            goal, near if anchor is None else anchor, np.full(1, pull), near.clip(*self.bounds)[None]
        )
        return solutions[0] if len(solutions) and self._space.slack(solutions[0], LEAST_SLACK)[1] < 0 else None

    def _solve(self, goal: Goal, near: Array, pulls: Array, seeds: Array) -> tuple[Array, Array]:
        errors = solve_ik_batch(
            self._arm.chain, self.bounds, goal_pose(goal), goal.orientation is not None, near, pulls, seeds
        )
        allowed = IK_TOLERANCE_SHARE * np.array([goal.position_tolerance, goal.orientation_tolerance])
        exact = (errors < 1e-5).all(axis=1)
        return seeds[exact if exact.any() else (errors < allowed).all(axis=1)], errors

    def _of_joints(self, goal: Goal) -> Array:
        wanted = np.array(goal.joints)
        self._arm.check_within_limits(wanted, "joints")
        target = wanted.clip(*self.bounds)
        if (short := np.abs(target - wanted)).max() > 0.9 * goal.joint_tolerance:
            name = self._arm.joint_names[int(short.argmax())]
            cause = f"{name} must stay {short.max():.4f} rad further from its limit"
            raise InputError(f"joints: {cause}", ErrorCode.UNREACHABLE)
        self._require_room("joints", *self._space.slack(target))
        return target[None]

    def lack_of_room(self, position: Array) -> str:
        """Why the arm cannot be brought to rest in a configuration; empty if it can."""
        slack, constraint = self._space.slack(position, LEAST_SLACK)
        return self._space.describe(slack - LEAST_SLACK, constraint).detail

    def _require_room(self, field: str, slack: float, constraint: int) -> None:
        if slack < LEAST_SLACK:
            detail = self._space.describe(slack - LEAST_SLACK, constraint).detail
            raise InputError(f"{field}: at this goal {detail}", ErrorCode.GOAL_IN_COLLISION)

    def _best_first(self, solutions: Array, room: Array, near: Array) -> Array:
        travel = np.abs(solutions - near) / self._arm.speed_cap()
        cramped = CRAMPED_SLACK / room
        solutions = solutions[np.argsort(travel.max(axis=1) + 0.2 * travel.sum(axis=1) + CRAMPED_TIME * cramped)]
        kept: list[Array] = []
        while len(solutions) and len(kept) < MAX_SOLUTIONS:
            kept.append(solutions[0])
            solutions = solutions[np.abs(solutions - solutions[0]).max(axis=1) > DISTINCT]
        return np.array(kept)
