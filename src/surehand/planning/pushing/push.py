"""A move that pushes an object, stroke after stroke, to a goal."""

import math
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.errors import ErrorCode, InputError, Outcome
from surehand.messages import JOINTS, ArmState, Array, ObjectState, Verdict
from surehand.models.pushed import ObjectModel, Placing
from surehand.models.pushed_store import StoredObject
from surehand.planning import policies
from surehand.planning.moves import Move
from surehand.planning.pilot import Pilot, at_rest
from surehand.planning.pushing import checks
from surehand.planning.pushing.ground import Ground
from surehand.planning.pushing.starts import best_start
from surehand.planning.pushing.stroke import Stroke
from surehand.planning.pushing.subject import Subject, placing_of, tcp_force
from surehand.planning.pushing.tactics import Tactics, ToGoal
from surehand.planning.targets import GoalError
from surehand.robot.tcp import tcp_pose
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal

type Actions[Result] = Generator[Array, None, Result]  # one for each tick

STOP: Array = np.zeros(JOINTS)
FIRST_SIGHT = 3.0  # s beyond tracker.timeout for an object that is new to the scene, as its topic must be found
FRUITLESS_STROKES, LEAST_HEADWAY = 6, 0.003  # in a row, that end a push; and m
BUDGED = 0.015  # m
SETTLING_TIME = 0.2  # s for the object's estimate to average out
MAP_PERIOD = 0.3  # s between looks at the scene during a stroke


@dataclass(frozen=True)
class Moment:
    """What a tick brings."""

    pilot: Pilot
    state: ArmState
    space: FreeSpace
    verdict: Verdict
    now: float
    deadline: float


class Push(Move):
    """The pilot brings the hand beside the object and away again. In between, a `Stroke` steers it."""

    _moment: Moment

    def __init__(self, goal: Goal, timeout: float, executor: Executor) -> None:
        super().__init__(goal, timeout)
        self.strokes = 0
        self._executor, self._script = executor, self._run()
        self._model: ObjectModel | None = None
        self._leg: Move | None = None
        self._whole = self._left = math.inf  # m of the object's way

    def check(self, space: FreeSpace, state: ArmState, models: Mapping[str, StoredObject]) -> None:
        """Raise an InputError, or start the `job` that may."""
        self._arm, self._thing = space.arm, checks.pushable(space.world, self.goal.object)
        self._tactics = self._tactics_with(models)
        if checks.was_seen(state, self._thing.name):
            subject = Subject(self._arm, self._thing, checks.in_view(self._arm, state, self._thing.name).pose)
        else:
            subject = Subject.at_its_place(self._arm, self._thing)
        self._aim(subject)
        self.job = self._executor.submit(checks.checked_ground, space, subject, self.goal)

    def _tactics_with(self, models: Mapping[str, StoredObject]) -> Tactics:
        self._model = checks.model_of(self._thing, models)
        return ToGoal(self._model, self._arm.settings)

    def _aim(self, subject: Subject) -> None:
        """A push is given its goal."""

    @property
    def progress(self) -> float:
        return max(0.0, 1 - self._left / self._whole) if 0 < self._whole < math.inf else 0.0

    def finish(self, outcome: Outcome) -> None:
        super().finish(outcome)
        if self._leg:
            self._leg.finish(outcome)

    def steer(self, moment: Moment) -> Array:
        """The next action. It sets `ending` when that is known."""
        self.ticks += 1
        self._moment = moment
        try:
            if self.ending is None:
                self._review()
                return next(self._script)
        except InputError as error:
            self.ending = Outcome(error.code, str(error))
        except StopIteration:
            self.ending = Outcome(ErrorCode.SUCCESS)
        moment.pilot.rest()
        return STOP

    def _review(self) -> None:
        state, settings, name = self._moment.state, self._arm.settings, self._thing.name
        if not checks.same_shape(checks.pushable(self._moment.space.world, name), self._thing):
            raise InputError(f"object: {name!r} was given another shape")
        if checks.is_open(state):
            raise InputError("the fingers were opened during the push", ErrorCode.HAND_FAILED)
        if checks.was_seen(state, name) or self.ticks > settings.ticks(settings.tracker.timeout + FIRST_SIGHT):
            self.error = GoalError(position=abs(complex(*self._seen.pose[:2]) - checks.place_of(self.goal)))
        if self._is_late:
            self._run_out_of_time()

    @property
    def _is_late(self) -> bool:
        return self.ticks > self._arm.settings.ticks(self.timeout)

    def _run_out_of_time(self) -> None:
        raise self._failure(ErrorCode.TIMEOUT, f"not reached within {self.timeout:g} s")

    @property
    def _seen(self) -> ObjectState:
        return checks.in_view(self._arm, self._moment.state, self._thing.name)

    @property
    def _subject(self) -> Subject:
        return Subject(self._arm, self._thing, self._seen.pose)

    @property
    def _tcp(self) -> Array:
        return tcp_pose(self._arm, self._moment.state.position)

    @property
    def _placing(self) -> Placing:
        return placing_of(self._seen.pose, self._tcp)

    def _failure(self, code: ErrorCode, message: str) -> InputError:
        return InputError(self.explained(message), code)

    def _run(self) -> Actions[None]:
        while not checks.was_seen(self._moment.state, self._thing.name):
            yield STOP
        self._aim(self._subject)
        tried: list[complex] = []  # where strokes have started since the last headway
        least = math.inf
        for subject in [*checks.others_to_push(self._moment.space, self._thing.name), self._subject]:
            yield from self._leave(subject)
        while not (yield from self._is_done()):
            subject, space = self._subject, self._moment.space
            ground = yield from self._off_tick(checks.checked_ground, space, subject, self.goal)
            self._measure(ground)
            if self._left < least - LEAST_HEADWAY:
                tried, least = [], self._left
            if len(tried) >= FRUITLESS_STROKES:
                raise self._failure(ErrorCode.NO_ROUTE, f"{self._thing.name!r} makes no headway")
            above, beside = yield from self._off_tick(
                best_start, space, self._moment.state, subject, ground, self._tactics, tried
            )
            tried.append(checks.place_of(beside))
            if (yield from self._go(above, touchable="")) and (yield from self._go(beside, touchable="")):
                yield from self._stroke(subject, ground)
            yield from self._leave(self._subject)

    def _measure(self, ground: Ground) -> None:
        self._left = ground.ahead(self._placing.centre)[1]
        self._whole = self._whole if math.isfinite(self._whole) else self._left

    def _is_done(self) -> Actions[bool]:
        if self.error.share(self.goal) < 2:
            for _ in range(self._arm.settings.ticks(SETTLING_TIME)):
                yield STOP
        return self.error.share(self.goal) <= 1

    def _come_to_rest(self) -> Actions[None]:
        while not at_rest(self._moment.state):
            yield STOP

    def _leave(self, subject: Subject) -> Actions[None]:
        """Get clear of an object, backing off where there is room to."""
        yield from self._come_to_rest()
        for backing in (True, False):
            goal = subject.clear_of(self._tcp, backing)
            if goal is None or (yield from self._go(goal, subject.thing.name)):
                return
        raise self._failure(ErrorCode.NO_ROUTE, f"the hand cannot rise from {subject.thing.name!r}")

    def _off_tick[Result](self, function: Callable[..., Result], *arguments: Any) -> Actions[Result]:
        self.job = job = self._executor.submit(function, *arguments)
        while not job.done():
            yield STOP
        return job.result()

    def _go(self, goal: Goal, touchable: str) -> Actions[bool]:
        """An ordinary move of the hand, which may touch no other tracked object. Returns whether it arrived."""
        self._leg = leg = Move(goal.model_copy(update={"speed_scale": self.goal.speed_scale}), self.timeout)
        while not (leg.ending and at_rest(self._moment.state)):
            moment = self._moment
            space = moment.space.but(touchable=touchable)
            action = moment.pilot.steer(leg, moment.state, space, moment.verdict, moment.now, moment.deadline)
            self.reference = leg.reference
            yield action
        leg.finish(leg.ending)
        self.reference, self.hindrance = None, leg.ending.message.removeprefix("position: ") or self.hindrance
        return leg.ending.code == ErrorCode.SUCCESS

    def _stroke(self, subject: Subject, ground: Ground) -> Actions[None]:
        arm, hindrance = self._arm, ""
        stroke = Stroke(arm.settings, subject, self._tactics, self._model, self._tcp, self.goal.speed_scale)
        remapping: Future[Ground] | None = None
        unloaded = tcp_force(arm, self._moment.state)
        self.strokes += 1
        while not self._is_late:
            moment = self._moment
            if np.linalg.norm(tcp_force(arm, moment.state) - unloaded) > arm.settings.planner.push_force:
                return (yield from self._give_way(subject))
            if remapping and remapping.done():
                ground, remapping = remapping.result(), None
            twist = stroke.twist(
                moment.state.tick * arm.settings.period, self._tcp, self._seen, ground, moment.deadline
            )
            if twist is None:
                break
            # Only now, as the map of an object that has jumped metres away would not fit in memory.
            if not remapping and self.ticks % arm.settings.ticks(MAP_PERIOD) == 0:
                self._measure(ground)
                if not ground.shows(moment.space):
                    remapping = self._executor.submit(Ground, moment.space, self._subject, ground.goal)
            command, space = policies.twist(arm, twist), moment.space.but(touchable=self._thing.name)
            action, hindrance = moment.pilot.obey(command, moment.state, space, moment.verdict)
            yield action
        self.hindrance = hindrance or stroke.trouble or self.hindrance
        yield from self._look_from_rest()
        checks.require_solid(arm, self._subject, self._placing)

    def _give_way(self, before: Subject) -> Actions[None]:
        """Stop leaning on the object. One that has moved in this stroke may only have snagged, and gets another."""
        yield from self._leave(self._subject)
        if abs(self._subject.centre - before.centre) < BUDGED:
            cause = f"takes over planner.push_force, {self._arm.settings.planner.push_force:g} N"
            raise InputError(f"object: {self._thing.name!r} {cause}; it is stuck, or too heavy", ErrorCode.NO_ROUTE)

    def _look_from_rest(self) -> Actions[None]:
        """Stop, and wait for a pose that was taken since."""
        yield from self._come_to_rest()
        rested = self._moment.state.tick * self._arm.settings.period
        while self._seen.time < rested:
            yield STOP
