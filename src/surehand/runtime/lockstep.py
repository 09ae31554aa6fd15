"""The five stages in one process, stepped with the simulator and faster than real time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from surehand.drivers.bullet import BulletBackend
from surehand.drivers.driver import Driver
from surehand.errors import ErrorCode, InputError
from surehand.estimation.estimator import Estimator
from surehand.estimation.objects import Sighting
from surehand.messages import ArmState, Array, Forecast, Verdict
from surehand.models.ensemble import WorldModel
from surehand.models.forecaster import Forecaster
from surehand.models.store import load_model, model_folder
from surehand.planning.moves import AtOnce, Move
from surehand.planning.planner import Planner
from surehand.robot.arm import Arm
from surehand.runtime.swap import load_calibrated
from surehand.runtime.tape import Tape
from surehand.safety.calibration import Calibration, load_calibration
from surehand.safety.gate import Gate
from surehand.safety.hand import GripMove, HandGoal
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import Settings


@dataclass(frozen=True, slots=True)
class Tick:
    time: float  # s of the arm's time
    state: ArmState
    verdict: Verdict
    plan_seconds: float  # of the wall clock
    guide_seconds: float  # what the live graph does off the tick
    gate_seconds: float
    estimate_seconds: float
    forecast_seconds: float
    forecast: Forecast


class Lockstep:
    """The search is budgeted by iterations alone, so a seed repeats exactly."""

    def __init__(
        self, settings: Settings, scene: Scene, model: WorldModel | None = None, calibration: Calibration | None = None
    ) -> None:
        """The model and the calibration default to the files that the settings name."""
        self.arm = arm = Arm(settings)
        model = model or load_model(arm)
        self._guide = AtOnce()
        self.gate = Gate(arm, scene, calibration or load_calibration(settings))
        self.planner = Planner(arm, scene, model, self._guide)
        self.forecaster = Forecaster(arm, model)
        self.estimator = Estimator(arm)
        self.estimator.objects.set_scene(scene)
        self.tape = Tape(arm, model.hash, model_folder(settings)) if settings.record else None
        self.backend = BulletBackend(arm, scene)
        self.driver = Driver(arm, self.backend)
        self.ticks = 0
        self.on_tick: Callable[[Tick], None] | None = None
        self.step()  # the planner takes goals once it has heard the gate

    @property
    def time(self) -> float:
        return self.ticks * self.arm.settings.period

    def step(self, action: Array | None = None, late: bool = False) -> Tick:
        """Run a tick. `action` is proposed in place of the planner's, and a `late` command misses its tick."""
        now = self.time
        measurement, measured = self.driver.tick(self.ticks), time.perf_counter()
        state, estimated = self.estimator.update(measurement), time.perf_counter()
        assert state, "the simulator's samples are finite and in order"
        self.ticks += 1
        self._track(now)
        self.forecaster.observe(state)
        observing = time.perf_counter() - estimated
        self._share_scene()
        guided, self._guide.seconds = self._guide.seconds, 0.0
        began = time.perf_counter()
        proposal = self.planner.propose(state, now)
        self.planner.pilot.catch_up(math.inf)
        planned = time.perf_counter()
        forecast = self.forecaster.forecast(proposal if action is None else replace(proposal, action=action))
        forecasted = time.perf_counter()
        self.gate.observe(state, now)
        decision = self.gate.decide(forecast, now) if forecast else None
        assert decision and forecast, "nothing is lost or reordered in lockstep"
        verdict, command = decision
        guided_now, self._guide.seconds = self._guide.seconds, 0.0
        seconds = planned - began - guided_now, guided + guided_now, time.perf_counter() - forecasted
        tick = Tick(now, state, verdict, *seconds, estimated - measured, observing + forecasted - planned, forecast)
        if not late:
            self.driver.accept(command)
        self.planner.hear(verdict, now)
        if self.tape:
            self.tape.add(now, state, verdict, self.gate.scene.world)
        if self.on_tick:
            self.on_tick(tick)
        return tick

    def _track(self, now: float) -> None:
        """Pass the simulated tracker's poses on, as its topics do."""
        for name, pose, age in self.backend.tracker.arrivals(now):
            try:
                self.estimator.objects.see(
                    name, Sighting.parse({"position": pose[:3], "orientation": pose[3:], "age": age})
                )
            except InputError as error:
                self.estimator.objects.refuse(name, str(error))

    def _share_scene(self) -> None:
        """Pass the gate's scene on, as its topics do."""
        space, known = self.gate.scene.space, self.planner.space
        if space.world.revision != known.world.revision:
            self.driver.set_world(space.world)
            self.estimator.objects.set_scene(space.world)
            if space.world.held != known.world.held:
                self.estimator.set_held(space.world.held)
            known = known.but(layout=space.layout)
        self.planner.space = known.but(cloud=space.cloud)

    def swap(self, folder: Path) -> None:
        """Put a model and its calibration in force from the next tick, or raise an InputError and change nothing."""
        model, calibration = load_calibrated(self.arm, folder)
        searches = self.planner.prepare(model)
        self.gate.trust.stage(calibration)
        self.planner.pilot, self.planner.query = searches
        self.forecaster.model = model
        if self.tape:
            self.tape.name_model(self.time, model.hash, folder)

    def edit_scene(self, **changes: Any) -> None:
        """As `World.edited`."""
        self.gate.scene.set_world(self.gate.scene.world.edited(self.gate.time_of(self.gate.state), **changes))
        self._share_scene()

    def finish[Ending: (Move, GripMove)](self, move: Ending) -> Ending:
        """Run until a move of the arm or of the fingers has ended."""
        while move.outcome is None:
            self.step()
        self._share_scene()
        return move

    def move_to(self, goal: Goal, timeout: float | None = None) -> Move:
        """For an object's goal, it closes the fingers first."""
        return self.with_closed_fingers(lambda: self.planner.move(goal, timeout))

    def with_closed_fingers(self, ask: Callable[[], Move]) -> Move:
        """Run a move to its end. If it is refused only for its open fingers, close them and ask again."""
        move = self.finish(ask())
        if move.outcome and move.outcome.code == ErrorCode.FINGERS_OPEN:
            self.grip(0.0)
            return self.finish(ask())
        return move

    def grip(self, width: float, force: float = 0.0) -> GripMove:
        return self.finish(self.gate.grip(HandGoal(position=width, max_effort=force)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.backend.close()
        if self.tape:
            self.tape.recorder.close()
