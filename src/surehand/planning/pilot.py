"""Steers one move at a time: finds its course, searches each tick, and sees when it has arrived or is stuck."""

import math
from concurrent.futures import Executor

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, ArmState, Array, Verdict
from surehand.models.ensemble import WorldModel
from surehand.planning.guide import Guide
from surehand.planning.moves import Move, Outcome
from surehand.planning.search import Search
from surehand.planning.shield import shielded
from surehand.planning.targets import goal_error
from surehand.safety.space import FreeSpace
from surehand.safety.tube import TubeCheck

CAP_SHARE = 0.97  # of the gate's speed cap
ARRIVAL_SHARE, ARRIVAL_DISTANCE, ARRIVAL_SPEED = 0.4, 2e-4, 0.03  # of the tolerances, rad and rad/s
REST_SPEED = 0.01  # rad/s
STALL_TIME, STALL_DISTANCE = 1.5, 0.002  # s and rad
MAX_REPLANS = 3


def at_rest(state: ArmState) -> bool:
    return not (state.ramp.any() or state.applied.any()) and bool(np.abs(state.velocity).max() < REST_SPEED)


class Pilot:
    def __init__(self, space: FreeSpace, model: WorldModel, executor: Executor) -> None:
        self.guide = Guide(space)
        self.check = TubeCheck(space)
        self.search = Search(space, model)
        self._arm, self._model, self._executor = space.arm, model, executor
        self._mark = 0.0  # where on the course the arm last made headway

    def resting_place(self, state: ArmState) -> Array:
        """Where the arm stops if the command in flight is its last."""
        acceleration, period, lag = self._arm.actuator
        travel, ramp = ramped(state.ramp, state.applied, acceleration, period)
        return state.position + lag * state.ramp + travel + ramped(ramp, np.zeros(JOINTS), acceleration, 1e3)[0]

    def steer(self, move: Move, state: ArmState, verdict: Verdict, deadline: float = math.inf) -> Array:
        """The move's next action. It sets the move's `ending` when that is known."""
        stop, settings = np.zeros(JOINTS), self._arm.settings
        move.error = goal_error(self._arm, move.goal, state.position)
        move.ticks += 1
        if move.ending is None and move.ticks > settings.ticks(move.timeout):
            move.ending = Outcome(ErrorCode.TIMEOUT, _because(f"not reached within {move.timeout:g} s", move))
        if move.ending:
            return stop
        if move.error.share(move.goal) <= 1 and at_rest(state):
            move.ending = Outcome(ErrorCode.SUCCESS)
            return stop
        if move.course is None:
            self._find_course(move, state)
        if move.course is None or self._has_arrived(move, state):
            return stop
        cap = verdict.speed_cap * CAP_SHARE * move.goal.speed_scale
        plan = self.search.plan(state, move.course, move.along, cap, deadline)
        move.along = plan.progress
        action, hindrance = shielded(self.check, self._model, state, plan.actions[0], verdict.bound, verdict.speed_cap)
        if hindrance:
            move.hindrance = hindrance.detail
        self._watch_headway(move)
        return action

    def _find_course(self, move: Move, state: ArmState) -> None:
        """Ask the guide for a course from where the arm is stopping, and take it once the arm is there."""
        if move.job is None:
            seed = self._arm.settings.seed + move.replans
            move.job = self._executor.submit(
                self.guide.course, self.resting_place(state), move.targets, seed, move.halt
            )
        if move.job.done() and not (state.ramp.any() or state.applied.any()):
            try:
                move.course, move.along, move.stalled_ticks, self._mark = move.job.result(), 0.0, 0, 0.0
                self.search.forget()
            except InputError as error:
                move.ending = Outcome(error.code, str(error))
            move.job = None

    def _has_arrived(self, move: Move, state: ArmState) -> bool:
        assert move.course
        share = move.error.share(move.goal)
        if not state.applied.any() and share <= 1 and np.abs(state.ramp).max() < ARRIVAL_SPEED:
            return True  # settling
        on_target = np.abs(state.position - move.course.route.points[-1]).max() < ARRIVAL_DISTANCE
        return bool(share <= (1 if on_target else ARRIVAL_SHARE) and np.abs(state.applied).max() < ARRIVAL_SPEED)

    def _watch_headway(self, move: Move) -> None:
        if abs(move.along - self._mark) > STALL_DISTANCE:
            self._mark, move.stalled_ticks = move.along, 0
            return
        move.stalled_ticks += 1
        if move.stalled_ticks > self._arm.settings.ticks(STALL_TIME):
            move.course, move.replans = None, move.replans + 1
            if move.replans > MAX_REPLANS:
                move.ending = Outcome(ErrorCode.NO_ROUTE, _because("the arm makes no headway", move))


def _because(message: str, move: Move) -> str:
    return f"{message}: {move.hindrance}" if move.hindrance else message
