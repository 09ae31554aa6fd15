"""Steers one move at a time: searches each tick, and sees when the move has arrived or is stuck."""

import math
from collections.abc import Callable, Container
from concurrent.futures import Executor

import numpy as np

from surehand.errors import ErrorCode, Outcome
from surehand.messages import JOINTS, ArmState, Array, Reason, Verdict
from surehand.models.ensemble import WorldModel
from surehand.planning.moves import Move
from surehand.planning.navigator import drop_course, navigate
from surehand.planning.policies import PolicyCommand, action_for
from surehand.planning.references import Course, Reference, Timetable
from surehand.planning.search import Plan, Search
from surehand.planning.shield import VETOES, shielded
from surehand.planning.targets import goal_error
from surehand.safety.space import FreeSpace
from surehand.safety.tube import TubeCheck
from surehand.scene.goals import Goal

CAP_SHARE = 0.97  # of the gate's speed cap
ARRIVAL_SHARE, ARRIVAL_DISTANCE, ARRIVAL_SPEED = 0.4, 2e-4, 0.03  # of the tolerances, rad and rad/s
REST_SPEED, REST_SIGMAS = 0.01, 2.0  # rad/s, and standard deviations by which the estimate must be under that
STALL_TIME, STALL_DISTANCE = 1.0, 0.002  # s and rad
MAX_STALLS = 3
LATE = "commands reach the driver too late for their ticks"
DETOUR_END = 0.01  # rad


def at_rest(state: ArmState) -> bool:
    if state.ramp.any() or state.applied.any():
        return False
    return bool((np.abs(state.velocity) + REST_SIGMAS * np.sqrt(state.covariance[:, 1, 1])).max() < REST_SPEED)


class Pilot:
    def __init__(self, space: FreeSpace, model: WorldModel, executor: Executor) -> None:
        self.search = Search(space, model)
        self.plan: Plan | None = None  # of the last tick, if it searched
        self._deferred: Callable[..., Plan] | None = None
        self._arm, self._model, self._executor = space.arm, model, executor

    def steer(
        self, move: Move, state: ArmState, space: FreeSpace, verdict: Verdict, now: float, deadline: float = math.inf
    ) -> Array:
        """The move's next action. It sets the move's `ending` when that is known.

        Until a search beats a trusted reference, a tick takes its command at once, and `catch_up` searches.
        """
        move.ticks += 1
        # A command that was lost on its way says nothing about the route.
        lost = move.moving and not state.applied.any() and (verdict.admitted or verdict.reason == Reason.STALE)
        move.moving, exploring = False, self._is_exploring(move)
        self._review(move, state, now, exploring)
        if move.ending is None:
            navigate(move, state, space, self._executor)
        if (
            move.ending
            or move.reference is None
            or (not exploring and self._is_arriving(move, move.reference, state, now))
        ):
            self.rest()
            return np.zeros(JOINTS)
        cap = verdict.speed_cap * CAP_SHARE * move.goal.speed_scale
        space = space.but(hands_off=exploring)  # leave to touch a thing is no leave to swing into it
        sharpness = move.goal.sharpness if exploring else None
        commands, search = self.search.prepare(state, move.reference, space, cap, now, sharpness)
        unbeaten = self.plan.confirms if self.plan else not self._deferred
        if unbeaten and self.search.trusts(move.reference, sharpness):
            self.plan, self._deferred = None, search
        else:
            self.plan, self._deferred = search(deadline), None
            commands = self.plan.actions
        action, hindrance = shielded(
            TubeCheck(space), self._model, state, commands[0], verdict.bound, verdict.speed_cap
        )
        if hindrance:
            move.hindrance = hindrance.detail
        move.moving = bool(action.any())
        if lost:
            move.hindrance = LATE
        elif not exploring:
            self._watch_headway(move, move.reference, state, now)
        return action

    def catch_up(self, deadline: float) -> None:
        """Run the search that `steer` put off. If it beats the reference, the next tick waits for its own."""
        if search := self._deferred:
            self.plan, self._deferred = search(deadline, scouting=True), None

    def _is_exploring(self, move: Move) -> bool:
        left = self._arm.settings.ticks(move.goal.explore) - move.ticks
        if move.goal.explore and left == -1:
            drop_course(move)  # the arm may be far from it by now
        return left >= 0

    def rest(self) -> None:
        """Drop the plan."""
        self.search.forget()
        self.plan = self._deferred = None

    def obey(
        self,
        command: PolicyCommand,
        state: ArmState,
        space: FreeSpace,
        verdict: Verdict,
        heeded: Container[Reason] = VETOES,
    ) -> tuple[Array, str]:
        """The action for a wanted velocity, slowed where the gate would veto it for a heeded reason, and why."""
        action = action_for(command, space, state, CAP_SHARE * verdict.speed_cap)
        if not action.any():
            return action, ""
        action, hindrance = shielded(
            TubeCheck(space), self._model, state, action, verdict.bound, verdict.speed_cap, heeded
        )
        return action, hindrance.detail if hindrance else ""

    def _review(self, move: Move, state: ArmState, now: float, exploring: bool) -> None:
        reference, move.error = move.reference, goal_error(self._arm, move.goal, state.position)
        if move.ending or exploring:
            return
        if move.ticks > self._arm.settings.ticks(move.goal.explore + move.timeout):
            move.ending = _failure(ErrorCode.TIMEOUT, f"not reached within {move.timeout:g} s", move)
        elif isinstance(reference, Timetable) and reference.trails(state.position) > move.path_tolerance:
            move.ending = _failure(ErrorCode.NO_ROUTE, f"the arm trails by more than {move.path_tolerance:g} rad", move)
        elif move.error.share(move.goal) <= 1 and at_rest(state) and not (reference and reference.is_running(now)):
            if move.timetable:
                move.reference, move.timetable, move.job = move.timetable, None, None
                move.goal = Goal(joints=tuple(move.reference.end), joint_tolerance=move.goal.joint_tolerance)
            else:
                move.ending = Outcome(ErrorCode.SUCCESS)

    def _is_arriving(self, move: Move, reference: Reference, state: ArmState, now: float) -> bool:
        distance, share = np.abs(state.position - reference.end).max(), move.error.share(move.goal)
        if isinstance(reference, Course) and reference.detour and distance < DETOUR_END:
            drop_course(move)
            return True
        if reference.is_running(now) or max(np.abs(state.applied).max(), np.abs(state.ramp).max()) >= ARRIVAL_SPEED:
            return False
        return bool(share <= (1 if distance < ARRIVAL_DISTANCE or not state.applied.any() else ARRIVAL_SHARE))

    def _watch_headway(self, move: Move, reference: Reference, state: ArmState, now: float) -> None:
        """Headway is progress along a course, and otherwise a shrinking distance to the end."""
        left = -reference.along if isinstance(reference, Course) else np.abs(state.position - reference.end).max()
        if (
            not move.stalled_ticks
            or reference.is_running(now)
            or left < move.mark - STALL_DISTANCE * move.goal.speed_scale
        ):
            move.mark, move.stalled_ticks = left, 0
        move.stalled_ticks += 1
        if move.stalled_ticks > self._arm.settings.ticks(STALL_TIME):
            drop_course(move)
            move.stalls += 1
            if move.stalls > MAX_STALLS:
                move.ending = _failure(ErrorCode.NO_ROUTE, "the arm makes no headway", move)


def _failure(code: ErrorCode, message: str, move: Move) -> Outcome:
    return Outcome(code, move.explained(message))
