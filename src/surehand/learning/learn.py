"""`surehand learn`: explore under the gate, fit a model, and put it in force only if it predicts better."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
from tqdm import tqdm

from surehand.errors import InputError
from surehand.learning.collect import provisional
from surehand.learning.commission import LONGEST_EPISODE, calibrate_on, clear_amplitude, exercise, require_motion
from surehand.learning.episodes import Episode, moving_windows
from surehand.learning.evaluate import errors
from surehand.learning.excitation import Excitation
from surehand.learning.explore import Patient, explorations
from surehand.learning.explorer import Explorer, Playground
from surehand.learning.fit import checked_kind
from surehand.learning.workflow import Say, checked_alpha, fit_into
from surehand.messages import ArmState, Array, Verdict
from surehand.models.ensemble import WorldModel
from surehand.models.store import Kind, load_model, new_model_folder
from surehand.planning.policies import joint_velocity
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.safety.calibration import CALIBRATION
from surehand.safety.conformal import CONFIDENCE, resampled
from surehand.safety.space import FreeSpace
from surehand.scene.tasks import load_scene
from surehand.settings import Settings

COMPARED_EPISODES = 4
ERROR_SHARE = 0.9  # of the active model's; a smaller gain is not worth a model that knows fewer poses


class Stack(Patient, Protocol):
    """One whose model can change."""

    def swap(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class Lesson:
    out: Path
    seconds: float  # of training data
    alpha: float | None = None
    kind: Kind | None = None
    random: bool = False  # exercise at random, and not by expected free energy

    def __post_init__(self) -> None:
        checked_alpha(self.alpha)
        if not 5 <= self.seconds <= 3600:
            raise InputError(f"--seconds: {self.seconds:g} is not between 5 and 3600")


class _NoBetterError(Exception):
    """Leaves the model's folder unwritten."""


def learn(stack: Stack, space: FreeSpace, active: WorldModel, lesson: Lesson, say: Say) -> bool:
    """Whether a new model was saved and is in force. `space` has the wide margins."""
    arm, alpha, kind = space.arm, checked_alpha(lesson.alpha), checked_kind(space.arm, lesson.kind)
    try:
        with new_model_folder(lesson.out) as folder:
            ground = surveyed(stack, space, say)
            episodes = exercises(stack, ground)
            training = episodes if lesson.random else explorations(stack, Explorer(ground))
            candidate = fit_into(folder, arm, lasting(arm, training, lesson.seconds), kind)
            stack.skip()
            if not _is_better(arm, candidate, active, list(islice(episodes, COMPARED_EPISODES)), say):
                raise _NoBetterError
            calibration = calibrate_on(arm, candidate, episodes, alpha, say)
            calibration.write(folder / CALIBRATION)
    except _NoBetterError:
        say("The active model stays, as the new one is not clearly better.")
        return False
    say(f"Saved {lesson.out}: {calibration.summary()}")
    stack.swap(lesson.out)
    say(f"From now on, launch with model:={lesson.out.resolve()}")
    return True


def surveyed(stack: Stack, space: FreeSpace, say: Say) -> Playground:
    """The room around the present pose."""
    state, verdict = stack.next_tick()
    amplitude = clear_amplitude(space, state.position)
    say(f"Each joint will swing by up to {amplitude} rad.")
    stack.skip()
    return Playground(space.arm, state.position, amplitude, verdict.epoch)


def exercises(stack: Stack, ground: Playground) -> Iterator[Episode]:
    """Endless episodes of random bursts and stops."""
    settings = ground.arm.settings
    excitation = Excitation(ground.arm, ground.home, ground.amplitude, settings.seed)
    while True:
        yield require_motion(stack, exercise(stack, excitation, settings.ticks(LONGEST_EPISODE), ground.epoch))


def lasting(arm: Arm, episodes: Iterator[Episode], seconds: float) -> list[Episode]:
    """The next episodes, cut to a total duration."""
    taken, left = [], arm.settings.ticks(seconds)
    with tqdm(desc="collecting", total=left, unit="tick", disable=None, leave=False) as progress:
        while left:
            taken.append(next(episodes)[:left])
            left -= len(taken[-1])
            progress.update(len(taken[-1]))
    return taken


def _is_better(arm: Arm, candidate: WorldModel, active: WorldModel, episodes: list[Episode], say: Say) -> bool:
    """Clearly better in at least 95% of the resamplings of the held-out episodes."""
    squares = [
        np.column_stack([np.square(errors(model, windows)).mean(axis=(1, 2)) for model in (candidate, active)])
        for episode in episodes
        if (windows := list(moving_windows(arm, episode)))
    ]
    if len(squares) < 2:
        raise InputError("too few windows were recorded whole to compare the models: states are being lost")
    new, old = 1000 * np.sqrt(np.vstack(squares).mean(axis=0))
    say(f"On held-out data the new model errs by {new:.3g} mrad, and the active one by {old:.3g} mrad.")
    return bool(
        np.mean([each[:, 0].sum() < ERROR_SHARE**2 * each[:, 1].sum() for each in resampled(squares)]) >= CONFIDENCE
    )


class SimulatedStack(Lockstep):
    """The simulator as a `Stack`. It runs under a provisional bound, so it needs no calibration to begin with."""

    def __init__(self, settings: Settings, model: WorldModel) -> None:
        if settings.backend != "pybullet":
            raise InputError("backend: to learn on an arm, launch its stack and give --live")
        settings = settings.override({"source": "policy"})
        super().__init__(settings, load_scene(settings), model, provisional(settings, model))
        self.space = FreeSpace(self.arm, load_scene(settings), wide=True)

    def next_tick(self) -> tuple[ArmState, Verdict]:
        tick = self.step()
        return tick.state, tick.verdict

    def send(self, velocity: Array) -> None:
        self.planner.policy(joint_velocity(velocity), self.time)

    def skip(self) -> None:
        """The simulator waits for its reader."""


def learn_in_simulation(settings: Settings, lesson: Lesson, say: Say) -> bool:
    active = load_model(Arm(settings))
    with SimulatedStack(settings, active) as stack:
        return learn(stack, stack.space, active, lesson, say)
