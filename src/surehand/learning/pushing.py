"""`surehand learn --push`: let the arm play with an object, and fit how that moves to what the tracker saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.kernels.kinematics import tcp_poses
from surehand.learning.train import fit_networks
from surehand.learning.workflow import Say
from surehand.messages import ArmState, Array
from surehand.models.ensemble import Networks
from surehand.models.pushed import STRIDE, ObjectModel, Outline, Placing, Points
from surehand.models.pushed_store import save_object_model
from surehand.models.store import new_model_folder
from surehand.planning.pushing.checks import pushable
from surehand.planning.pushing.subject import Subject, is_upright, placing_of
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.scene.obstacles import Obstacle
from surehand.scene.tasks import load_scene
from surehand.scene.world import World
from surehand.settings import Settings

DEFAULT_SECONDS, SECONDS_RANGE = 120.0, (30.0, 3600.0)
LEVEL, NEAR = 0.005, 0.03  # m from the height of a stroke, and from the standoff, within which the hand is in one
STRIDE_RANGE, LONGEST_STRIDE = (STRIDE / 4, 1.5 * STRIDE), 1.0  # m and s between the two poses of an example
LEAST_STROKES, HELD_OUT_EVERY = 5, 5
STEPS_A_STROKE, STEPS_RANGE = 30, (250, 3000)  # of training; more would fit the tracker's noise
LOG_VARIANCES = (-3.0, 1.0)  # a tracker's noise is a fair share of a stride, so no example deserves much more weight
ERROR_SHARE = 0.7  # of the object's own motion, that a model's error must stay under


@dataclass(frozen=True)
class PushLesson:
    name: str
    out: Path
    seconds: float = DEFAULT_SECONDS  # of play

    def __post_init__(self) -> None:
        low, high = SECONDS_RANGE
        if not low <= self.seconds <= high:
            raise InputError(f"--seconds: {self.seconds:g} is not between {low:g} and {high:g}")


class Playground(Protocol):
    """A running stack."""

    def play(self, name: str, seconds: float) -> Sequence[ArmState]:
        """The states of all that time. Raises an InputError if play ends early."""


@dataclass(frozen=True)
class Examples:
    """(n,) pairs of moments in one stroke."""

    before: Placing
    after: Placing

    @property
    def strides(self) -> Points:
        return self.after.hand - self.before.hand


def learn_pushing(stack: Playground, arm: Arm, world: World, lesson: PushLesson, say: Say) -> None:
    """Play, and save the model. Raises an InputError, and saves nothing, unless that predicts held-out strokes."""
    thing = pushable(world, lesson.name)
    outline, seed = Outline.of(thing), arm.settings.seed
    with new_model_folder(lesson.out) as folder:
        say(f"The arm will close its fingers, and push {thing.name!r} about for {lesson.seconds:g} s.")
        strokes = strokes_in(arm, thing, stack.play(lesson.name, lesson.seconds))
        if len(strokes) < LEAST_STROKES:
            raise InputError(f"only {len(strokes)} strokes were seen, and {LEAST_STROKES} are needed; raise --seconds")
        kept = [each for index, each in enumerate(strokes) if index % HELD_OUT_EVERY]
        error, motion = _errors(ObjectModel(fit(outline, kept, seed), outline), strokes[::HELD_OUT_EVERY])
        say(f"{len(strokes)} strokes. Held out, the model errs by {1000 * error:.1f} mm in {1000 * motion:.1f} mm.")
        if not error < ERROR_SHARE * motion:
            raise InputError(f"the model does not predict {thing.name!r}; check the tracker, or raise --seconds")
        save_object_model(folder, fit(outline, strokes, seed), thing, arm.settings, lesson.seconds)
    say(f"Saved {lesson.out}. From now on, launch with object_models:={lesson.out.resolve()}")


def strokes_in(arm: Arm, thing: Obstacle, states: Sequence[ArmState]) -> list[Examples]:
    """Each pose is set beside where the hand was when it was taken, which undoes the tracker's delay."""
    times = np.array([state.tick for state in states]) * arm.settings.period
    path = tcp_poses(arm.chain, np.array([state.position for state in states])).reshape(len(states), -1)
    sightings = {seen.time: seen for state in states if (seen := state.tracked(thing.name)) and seen.time >= times[0]}
    tcps = np.column_stack([np.interp(list(sightings), times, each) for each in path.T]).reshape(-1, 3, 4)
    runs: list[list[tuple[complex, ...]]] = [[]]
    subject, jumps = None, -1
    for seen, tcp in zip(sightings.values(), tcps, strict=True):
        if not runs[-1] and is_upright(seen.pose):
            subject = Subject(arm, thing, seen.pose)
        placing, jumped, jumps = placing_of(seen.pose, tcp), seen.jumps != jumps, seen.jumps
        is_level = subject and is_upright(seen.pose) and abs(tcp[2, 3] - subject.height) < LEVEL
        if subject and is_level and not jumped and subject.outline.nearest(placing)[0] < subject.standoff + NEAR:
            runs[-1].append((seen.time, *placing))
        elif runs[-1]:
            runs.append([])
    return [examples for run in runs if run and len((examples := _paired(np.array(run))).strides)]


def _paired(run: Points) -> Examples:
    """From (n, 5) rows of a time and a placing."""
    elapsed, lengths = run[:, 0].real - run[:, :1].real, np.abs(run[:, 3] - run[:, 3:4])
    is_stride = (lengths > STRIDE_RANGE[0]) & (lengths < STRIDE_RANGE[1])
    first, last = np.nonzero(is_stride & (elapsed > 0) & (elapsed < LONGEST_STRIDE))
    # A hand that pauses gives many pairs of the same two places, which would outweigh the rest.
    distinct = np.unique(np.round(run[np.array([first, last]), 3].T / 0.001), axis=0, return_index=True)[1]
    return Examples(Placing(*run[first[distinct], 1:].T), Placing(*run[last[distinct], 1:].T))


def fit(outline: Outline, strokes: Sequence[Examples], seed: int) -> Networks:
    data = [
        (outline.inputs(each.before, each.strides)[0].T, outline.motion(each.before, each.after).T) for each in strokes
    ]
    # The inputs come in their own units. Scaled by the data, one that play has hardly varied would loom large.
    return fit_networks(data, seed, int(np.clip(STEPS_A_STROKE * len(data), *STEPS_RANGE)), _centred, LOG_VARIANCES)


def _centred(inputs: Array) -> tuple[Array, Array]:
    return inputs.mean(axis=0), np.eye(inputs.shape[1])


def _errors(model: ObjectModel, strokes: Sequence[Examples]) -> tuple[float, float]:
    """The root mean square of the error in the object's shift, and of that shift, m."""
    pairs = [
        each.after.centre - np.array([model.step(each.before, each.strides)[0].centre, each.before.centre])
        for each in strokes
    ]
    error, motion = np.sqrt(np.square(np.abs(np.hstack(pairs))).mean(axis=1))
    return float(error), float(motion)


class SimulatedPlayground(Lockstep):
    def play(self, name: str, seconds: float) -> Sequence[ArmState]:
        states: list[ArmState] = []
        self.on_tick = lambda tick: states.append(tick.state)
        outcome = self.with_closed_fingers(lambda: self.planner.play(name, seconds)).outcome
        self.on_tick = None
        if outcome and outcome.code != ErrorCode.SUCCESS:
            raise InputError(f"play has ended early: {outcome.message}", outcome.code)
        return states


def learn_pushing_in_simulation(settings: Settings, lesson: PushLesson, say: Say) -> None:
    if settings.backend != "pybullet":
        raise InputError("backend: to learn on an arm, launch its stack and give --live")
    if not settings.scene:
        raise InputError(f"--push: name the scene that holds {lesson.name!r}, with --set scene=FILE")
    with SimulatedPlayground(settings, load_scene(settings)) as stack:
        learn_pushing(stack, stack.arm, stack.planner.space.world, lesson, say)
