"""The planner stage: takes goals or an outside policy's commands, and proposes an action each tick."""

import math
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from surehand.errors import ErrorCode, InputError, Outcome
from surehand.messages import JOINTS, ArmState, Array, Proposal, Reason, Verdict
from surehand.models.ensemble import WorldModel
from surehand.models.pushed_store import load_object_models
from surehand.planning.agenda import Agenda
from surehand.planning.guide import Guide, fitted_space
from surehand.planning.moves import AtOnce, Move
from surehand.planning.navigator import resting_place
from surehand.planning.pilot import CAP_SHARE, Pilot, at_rest
from surehand.planning.policies import PolicyCommand
from surehand.planning.pushing.checks import require_closed_fingers
from surehand.planning.pushing.play import Play
from surehand.planning.pushing.push import Moment, Push
from surehand.planning.query import Query
from surehand.planning.references import Course, Timetable
from surehand.planning.streams import STREAM_TOLERANCES, PoseStream
from surehand.planning.timetables import checked_table
from surehand.planning.warm_up import warm_search, warm_up
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.scene.tasks import DEFAULT_TIMEOUT, default_timeout
from surehand.scene.trajectories import Trajectory
from surehand.schema import unknown
from surehand.settings import Source

LASTING_VETO = 1.0  # s
LONGEST_STOP = 2.0  # s that an ending move waits for rest
TRAJECTORY_TOLERANCE = 0.001  # rad, at its start and at its end
OWN_LIMITS = (Reason.VELOCITY, Reason.TORQUE)
DISARMED = "streams are ignored after a stop, fault or restart, and at first on hardware; call planner/select_source"


class Planner:
    """Call `hear` with each verdict, `propose` with each state, and `poll` at least once a tick, all from one thread.
    Once a proposal is on its way, call `pilot.catch_up`.

    Times are seconds on one local monotonic clock. `executor` runs the guide; without one it runs in the tick.
    Replace `space` when the scene changes.
    """

    def __init__(self, arm: Arm, scene: Scene, model: WorldModel, executor: Executor | None = None) -> None:
        settings = arm.settings
        self.source: Source = settings.source
        self.state: ArmState | None = None
        self.verdict: Verdict | None = None
        self.space = FreeSpace(arm, scene, settings.commission)
        self.object_models = load_object_models(settings)
        self._arm, self._executor = arm, executor or AtOnce()
        self.pilot, self.query = self.prepare(model)  # one other thread may use the query
        self._agenda = Agenda()
        self._armed = settings.backend == "pybullet"
        self._switching = False
        self._policy: tuple[PolicyCommand, float] | None = None  # and when it expires
        self._stream = PoseStream()
        self._overtaking: Goal | None = None  # the newest streamed pose, while the guide is busy with an older one
        self._heard = self._seen = -math.inf
        warm_up(self.space, model)

    def prepare(self, model: WorldModel) -> tuple[Pilot, Query]:
        """The slow half of a change of model. Any thread may call it; then assign `pilot` and `query` between ticks."""
        space = self.space
        pilot, query = Pilot(space, model, self._executor), Query(space, model)
        warm_search(pilot.search, space)
        warm_search(query.search, space)
        return pilot, query

    @property
    def active(self) -> Move | None:
        return self._agenda.active

    def move(self, goal: Goal, timeout: float | None = None) -> Move:
        """Ask for a move of the arm, or of an object. A refusal is its outcome."""
        timeout = default_timeout(goal) if timeout is None else timeout
        if goal.object:
            return self._ask_push(Push(goal, timeout, self._executor))
        return self._ask(Move(goal, timeout), self._check_goal)

    def play(self, name: str, seconds: float) -> Move:
        """Ask for an object to be pushed about at random, to learn from."""
        return self._ask_push(Play(name, seconds, self._executor))

    def _ask_push(self, push: Push) -> Move:
        def check(move: Move, start: Array, speed_cap: Array) -> None:
            push.check(self.space, self.require_gate()[0], self.object_models)
            # The fingers come last, so that nobody closes them for a goal that is then refused.
            self._agenda.request(push, lambda ground: require_closed_fingers(self.require_gate()[0]))

        return self._ask(push, check)

    def follow_trajectory(self, trajectory: Trajectory) -> Move:
        """Ask for a timed trajectory to be followed."""

        def check(move: Move, start: Array, speed_cap: Array) -> None:
            def accept(table: Array) -> None:
                move.goal = Goal(joints=tuple(table[0]), joint_tolerance=TRAJECTORY_TOLERANCE)
                move.timetable = Timetable(table, verified=True)

            move.job = self._executor.submit(checked_table, self.space.but(horizon=None), trajectory, start, speed_cap)
            self._agenda.request(move, accept)

        timeout = trajectory.points[-1].time + DEFAULT_TIMEOUT
        return self._ask(
            Move(Goal(joints=self._arm.settings.start), timeout, path_tolerance=trajectory.path_tolerance), check
        )

    def _ask(self, move: Move, check: Callable[[Move, Array, Array], None]) -> Move:
        try:
            state, verdict = self._require("planner", move.streamed)
            self._overtaking = None
            check(move, resting_place(self._arm, state), CAP_SHARE * verdict.speed_cap)
        except InputError as error:
            move.finish(Outcome(error.code, str(error)))
        return move

    def _check_goal(self, move: Move, start: Array, speed_cap: Array) -> None:
        space, move.goal = fitted_space(self.space, move.goal, start)
        move.upright = space.upright
        move.job = self._executor.submit(Guide(space).ends, move.goal, start, self._arm.settings.seed)
        self._agenda.request(move, lambda ends: None)

    def cancel(self, move: Move) -> None:
        """End a move, once the arm is at rest."""
        move.ending = move.ending or Outcome(ErrorCode.CANCELED, "canceled")
        move.halt.set()
        if move is not self.active:
            move.finish(move.ending)

    def follow(self, goal: Goal, now: float, stamp: float | None = None) -> Move | None:
        """Head for a streamed pose, sent at `stamp` on the sender's clock. Returns the move if it begins one.

        Raises an InputError if streams are refused.
        """
        (state, _), goal = self._require("planner", streamed=True), goal.model_copy(update=STREAM_TOLERANCES)
        move = Move(goal, DEFAULT_TIMEOUT, streamed=True)
        move.reference = self._stream.pursuit(Guide(self.space), goal, state.position, now, stamp or now)
        if move.reference:
            self._overtaking = None
            self._agenda.begin(move)
            return move
        if self._guide_is_busy():
            self._overtaking = goal
            return None
        return self._ask(move, self._check_goal)

    def _guide_is_busy(self) -> bool:
        """A stream outruns the guide, which is therefore asked again only once its last course has been taken."""
        move = self.active
        return self._agenda.is_checking or bool(move and move.streamed and isinstance(move.reference, Course | None))

    def policy(self, command: PolicyCommand, now: float) -> None:
        """Hold an outside policy's command. Raises an InputError if streams are refused."""
        self._require("policy", streamed=True)
        self._policy = command, now + command.duration + self._arm.settings.planner.policy_timeout

    def drop_policy(self) -> None:
        """Stop holding the policy's last command."""
        self._policy = None

    def select_source(self, source: str) -> None:
        """Switch to `planner` or `policy` through a stop, and listen to streams again."""
        if source != "planner" and source != "policy":
            raise InputError(f"source: {unknown('source', source, ('planner', 'policy'))}")
        self.require_gate()
        if source != self.source:
            self.end_all(Outcome(ErrorCode.PREEMPTED, f"the source was switched to {source}"))
            self._switching = True
        self.source, self._armed = "planner" if source == "planner" else "policy", True

    def require_gate(self) -> tuple[ArmState, Verdict]:
        """The newest state and verdict. Raises an InputError if there are none, or the gate is latched."""
        if self.state is None or self.verdict is None:
            raise InputError("the driver, the estimator or the gate is not running", ErrorCode.NOT_READY)
        if self.verdict.latched:
            raise InputError(f"the gate is latched: {self.verdict.detail}", ErrorCode.STOPPED)
        return self.state, self.verdict

    def _require(self, source: Source, streamed: bool) -> tuple[ArmState, Verdict]:
        state, verdict = self.require_gate()
        if verdict.reason == Reason.UNCALIBRATED:
            raise InputError(verdict.detail, ErrorCode.VETOED)
        if source != self.source:
            raise InputError(f"the source is {self.source}; call planner/select_source", ErrorCode.WRONG_SOURCE)
        if streamed and not self._armed:
            raise InputError(DISARMED, ErrorCode.WRONG_SOURCE)
        return state, verdict

    def end_all(self, outcome: Outcome) -> None:
        """End every move and stream at once. The arm then stops."""
        self._agenda.end_all(outcome)
        self._policy = self._overtaking = None

    def hear(self, verdict: Verdict, now: float) -> None:
        last, self.verdict, self._heard = self.verdict, verdict, now
        if verdict.epoch != last.epoch if last else verdict.interrupted:
            self._interrupt(verdict.detail if verdict.latched else "the gate was reset, or a stage restarted")
        elif move := self.active:
            move.vetoed_ticks = 0 if verdict.admitted else move.vetoed_ticks + 1
            if move.vetoed_ticks == 1 or verdict.reason != Reason.STALE:  # a late tick must not hide the cause
                move.veto = f"{verdict.reason}: {verdict.detail}"
            if move.vetoed_ticks > self._arm.settings.ticks(LASTING_VETO):
                self.end_all(Outcome(ErrorCode.VETOED, move.veto))

    def poll(self, now: float) -> None:
        """Notice that states or verdicts have ceased."""
        timeout = self._arm.settings.gate.link_timeout
        if self.state and self.verdict and now - min(self._heard, self._seen) > timeout:
            silent = "the driver or the estimator" if now - self._seen > timeout / 2 else "the gate"
            self._interrupt(f"nothing came from {silent} for {timeout:g} s")
            self.state = self.verdict = None

    def _interrupt(self, cause: str) -> None:
        self.end_all(Outcome(ErrorCode.STOPPED, cause))
        self._armed = False

    def propose(self, state: ArmState, now: float, deadline: float = math.inf) -> Proposal:
        """The action for the next tick. The search returns its best so far by `deadline`, on `time.monotonic`."""
        self.poll(now)
        self.state, self._seen = state, now
        self._switching &= not at_rest(state)
        action, verdict = np.zeros(JOINTS), self.verdict
        if verdict and not self._switching:
            self.space = self.space.at(state, verdict.commissioning, verdict.grip)
            if self._policy and now < self._policy[1]:
                # A policy is slowed for the arm's own limits. Where it goes is its own affair, and the gate's.
                action = self.pilot.obey(self._policy[0], state, self.space, verdict, OWN_LIMITS)[0]
            else:
                action = self._steer(state, verdict, now, deadline)
        return Proposal(state.session, state.tick, verdict.epoch if verdict else 0, action, self.space.world.revision)

    def _steer(self, state: ArmState, verdict: Verdict, now: float, deadline: float) -> Array:
        if self._overtaking and not self._guide_is_busy():
            self._ask(Move(self._overtaking, DEFAULT_TIMEOUT, streamed=True), self._check_goal)
        self._agenda.take_checked()
        if (move := self.active) is None:
            return np.zeros(JOINTS)
        if isinstance(move, Push):
            action = move.steer(Moment(self.pilot, state, self.space, verdict, now, deadline))
        else:
            action = self.pilot.steer(move, state, self.space, verdict, now, deadline)
        if move.ending:
            move.stopping_ticks += 1
            if at_rest(state) or move.stopping_ticks > self._arm.settings.ticks(LONGEST_STOP):
                move.finish(move.ending)
                self._agenda.active = None
        return action
