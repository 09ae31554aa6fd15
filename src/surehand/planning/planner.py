"""The planner stage: takes goals or an outside policy's velocities, and proposes an action each tick."""

import math
from concurrent.futures import Executor

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.kernels.actuator import ramped
from surehand.kernels.follow import ease
from surehand.messages import JOINTS, ArmState, Array, Proposal, Reason, Verdict
from surehand.models.ensemble import WorldModel
from surehand.planning.moves import AtOnce, Move, Outcome
from surehand.planning.pilot import CAP_SHARE, Pilot, at_rest
from surehand.planning.query import Query
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.safety.tube import warm_up
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.scene.tasks import DEFAULT_TIMEOUT
from surehand.schema import unknown
from surehand.settings import Source

LASTING_VETO = 1.0  # s
LONGEST_STOP = 2.0  # s that an ending move waits for rest
# A stream is followed more closely than a goal's defaults ask, or a slow one would move the arm in steps.
STREAM_TOLERANCES = {"position_tolerance": 0.0005, "orientation_tolerance": 0.004}
STREAM_JUMP = 1.0  # rad: a solution further than this from the last is left to the guide
DISARMED = "streams are ignored after a stop, fault or restart, and at first on hardware; call planner/select_source"


class Planner:
    """Call `hear` with each verdict, `propose` with each state, and `poll` at least once a tick, all from one thread.

    Times are seconds on one local monotonic clock. `executor` runs the guide; without one it runs in the tick.
    """

    def __init__(self, arm: Arm, scene: Scene, model: WorldModel, executor: Executor | None = None) -> None:
        settings = arm.settings
        self.source: Source = settings.source
        self.state: ArmState | None = None
        self.verdict: Verdict | None = None
        self.active: Move | None = None
        self._arm, self._executor = arm, executor or AtOnce()
        spaces = {wide: FreeSpace(arm, scene, wide) for wide in {False, settings.commission}}
        self._pilots = {wide: Pilot(space, model, self._executor) for wide, space in spaces.items()}
        self._queries = {wide: Query(space, model) for wide, space in spaces.items()}
        self._requests: list[Move] = []  # whose goals are being checked, the oldest first
        self._armed = settings.backend == "pybullet"
        self._switching = False
        self._policy: tuple[Array, float] | None = None  # the velocity, and when it expires
        self._streamed: Goal | None = None
        self._heard = self._seen = -math.inf
        self._warm_up()

    def _warm_up(self) -> None:
        state = ArmState.at_rest(np.array(self._arm.settings.start))
        warm_up(self._pilot.check)
        self.query.warm_up(state)
        self._pilot.resting_place(state)
        self._eased(state, state.applied, self._arm.speed_cap())

    @property
    def _wide(self) -> bool:
        return self.verdict.commissioning if self.verdict else self._arm.settings.commission

    @property
    def _pilot(self) -> Pilot:
        return self._pilots[self._wide]

    @property
    def query(self) -> Query:
        """Answers questions without touching any move. One other thread may use it."""
        return self._queries[self._wide]

    def move(self, goal: Goal, timeout: float = DEFAULT_TIMEOUT) -> Move:
        """Ask for a move. It pre-empts the running one once its goal is known to be sound."""
        move = Move(goal, timeout)
        try:
            self._request(move)
        except InputError as error:
            move.finish(Outcome(error.code, str(error)))
        return move

    def cancel(self, move: Move) -> None:
        """End a move, once the arm is at rest."""
        move.ending = move.ending or Outcome(ErrorCode.CANCELED, "canceled")
        move.halt.set()
        if move is not self.active:
            move.finish(move.ending)

    def follow(self, goal: Goal) -> Move | None:
        """Head for a streamed pose. Returns the move if it begins one. Raises an InputError if it is refused."""
        state, goal = self._require("planner", streamed=True), goal.model_copy(update=STREAM_TOLERANCES)
        move = self.active if self.active and self.active.streamed and not self.active.ending else None
        if move and goal == move.goal:
            return None
        near = move.course.route.points[-1] if move and move.course else state.position
        target = self._pilot.guide.targets.nearby(goal, near)
        if target is not None and np.abs(target - near).max() < STREAM_JUMP:
            course = self._pilot.guide.straight(state.position, target)
            if course.verified:
                begun = Move(goal, DEFAULT_TIMEOUT, streamed=True, course=course, targets=target[None])
                self._begin(begun)
                return begun
        # A stream outruns the guide, so it is asked again only once its last answer has been used.
        if any(each.streamed for each in self._requests) or (move and not self._guide_is_free(move)):
            self._streamed = goal
            return None
        self._request(begun := Move(goal, DEFAULT_TIMEOUT, streamed=True))
        return begun

    @staticmethod
    def _guide_is_free(move: Move) -> bool:
        return move.course is not None and (len(move.course.route.points) == 2 or move.progress > 0.9)

    def policy(self, velocity: Array, now: float) -> None:
        """Hold an outside policy's velocity; zero is a stop. Raises an InputError if it is refused."""
        self._require("policy", streamed=True)
        if not np.isfinite(velocity).all():
            self.drop_policy()
            raise InputError("velocity: not a finite number")
        self._policy = (velocity, now + self._arm.settings.planner.policy_timeout) if velocity.any() else None

    def drop_policy(self) -> None:
        """Stop holding the policy's last velocity."""
        self._policy = None

    def select_source(self, source: str) -> None:
        """Switch to `planner` or `policy` through a stop, and listen to streams again."""
        if source != "planner" and source != "policy":
            raise InputError(f"source: {unknown('source', source, ('planner', 'policy'))}")
        self._require_gate()
        if source != self.source:
            self.end_all(Outcome(ErrorCode.PREEMPTED, f"the source was switched to {source}"))
            self._switching = True
        self.source, self._armed = "planner" if source == "planner" else "policy", True

    def _require_gate(self) -> ArmState:
        if self.state is None or self.verdict is None:
            raise InputError("the driver, the estimator or the gate is not running", ErrorCode.NOT_READY)
        if self.verdict.latched:
            raise InputError(f"the gate is latched: {self.verdict.detail}", ErrorCode.STOPPED)
        return self.state

    def _require(self, source: Source, streamed: bool) -> ArmState:
        state = self._require_gate()
        if self.verdict and self.verdict.reason == Reason.UNCALIBRATED:
            raise InputError(self.verdict.detail, ErrorCode.VETOED)
        if source != self.source:
            raise InputError(f"the source is {self.source}; call planner/select_source", ErrorCode.WRONG_SOURCE)
        if streamed and not self._armed:
            raise InputError(DISARMED, ErrorCode.WRONG_SOURCE)
        return state

    def _request(self, move: Move) -> None:
        near = self._pilot.resting_place(self._require("planner", move.streamed))
        self._streamed = None
        move.job = self._executor.submit(self._pilot.guide.targets.all, move.goal, near, self._arm.settings.seed)
        self._requests.append(move)

    def _begin(self, move: Move) -> None:
        """Make a move the running one, in place of all that were asked for before it."""
        index = self._requests.index(move) if move in self._requests else len(self._requests)
        for older in [*self._requests[:index], self.active]:
            if older:
                older.finish(older.ending or Outcome(ErrorCode.PREEMPTED, "a newer goal took over"))
        if move not in self._requests:
            self._streamed = None
        self.active, self._requests = move, self._requests[index + 1 :]

    def _take_checked_requests(self) -> None:
        for move in list(self._requests):
            if move.outcome is None and move.job and move.job.done():
                try:
                    move.targets, move.job = move.job.result(), None
                    self._begin(move)
                except InputError as error:
                    move.finish(Outcome(error.code, str(error)))
        self._requests = [move for move in self._requests if move.outcome is None]

    def end_all(self, outcome: Outcome) -> None:
        """End every move and stream at once. The arm then stops."""
        for move in [*self._requests, self.active]:
            if move:
                move.finish(outcome)
        self.active, self._requests, self._policy, self._streamed = None, [], None, None

    def hear(self, verdict: Verdict, now: float) -> None:
        last, self.verdict, self._heard = self.verdict, verdict, now
        if verdict.epoch != last.epoch if last else verdict.interrupted:
            self._interrupt(verdict.detail if verdict.latched else "the gate was reset, or a stage restarted")
        elif move := self.active:
            move.vetoed_ticks = 0 if verdict.admitted else move.vetoed_ticks + 1
            if move.vetoed_ticks > self._arm.settings.ticks(LASTING_VETO):
                self.end_all(Outcome(ErrorCode.VETOED, f"{verdict.reason}: {verdict.detail}"))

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
        action = np.zeros(JOINTS)
        if self.verdict and not self._switching:
            if self._policy and now < self._policy[1]:
                action = self._eased(state, self._policy[0], CAP_SHARE * self.verdict.speed_cap)
            else:
                action = self._steer(state, self.verdict, deadline)
        return Proposal(state.session, state.tick, self.verdict.epoch if self.verdict else 0, action)

    def _eased(self, state: ArmState, velocity: Array, speed_cap: Array) -> Array:
        arm = self._arm
        travel, ramp = ramped(state.ramp, state.applied, arm.actuator.acceleration, arm.actuator.period)
        start = np.array([state.position + travel, ramp, ramp])
        return ease(arm.actuator, arm.limits, self._pilot.guide.space.packed, speed_cap, start, velocity)

    def _steer(self, state: ArmState, verdict: Verdict, deadline: float) -> Array:
        self._take_checked_requests()
        if self._streamed and not self._requests and (self.active is None or self._guide_is_free(self.active)):
            self._request(Move(self._streamed, DEFAULT_TIMEOUT, streamed=True))
        if (move := self.active) is None:
            return np.zeros(JOINTS)
        action = self._pilot.steer(move, state, verdict, deadline)
        if move.ending:
            move.stopping_ticks += 1
            if at_rest(state) or move.stopping_ticks > self._arm.settings.ticks(LONGEST_STOP):
                move.finish(move.ending)
                self.active = None
        return action
