"""A figure of eight, as a trajectory and as streamed poses, and an obstacle that crosses the arm's path."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.crossing import cross
from benchmarks.figures import Figure, figure, in_parallel
from benchmarks.referee import STEP, Referee
from surehand.errors import ErrorCode
from surehand.learning.pretrain import pretrain
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.scene.trajectories import Trajectory
from surehand.settings import Settings

MEAN_SPEED, DOWN = 0.25, (1, 0, 0, 0)  # m/s
PLANES = {"level": [[0, 0.1, 0], [0.05, 0, 0]], "upright": [[0, 0.1, 0], [0, 0, 0.05]]}  # the two half widths
LEAD_IN, LAPS = 1.0, 3  # s in which it gets up to speed, and laps that are then judged
STREAM_RATE, JITTER = 30.0, 0.003  # Hz, and s of delay at most
CROSSINGS, BLIND_CROSSINGS = 200, 40


class Eight:
    """A 20 × 10 cm Lissajous figure around a centre."""

    def __init__(self, centre: np.ndarray, plane: str) -> None:
        self._centre, self._axes = centre, np.array(PLANES[plane])
        lap = np.linalg.norm(np.diff(self._at_phase(np.linspace(0, 2 * np.pi, 2000)), axis=0), axis=1).sum()
        self._lap_time = lap / MEAN_SPEED
        self.duration = LEAD_IN + LAPS * self._lap_time

    def _at_phase(self, phase: np.ndarray) -> np.ndarray:
        return self._centre + np.stack([np.sin(phase), np.sin(2 * phase)], axis=-1) @ self._axes

    def at(self, time: np.ndarray) -> np.ndarray:
        eased = np.where(time < LEAD_IN, time**2 / (2 * LEAD_IN), time - LEAD_IN / 2)
        return self._at_phase(2 * np.pi * eased / self._lap_time)


def _as_trajectory(stack: Lockstep, eight: Eight, random: np.random.Generator) -> float:
    """Returns the arm's time at which the figure began."""
    times = np.arange(0, eight.duration + 0.5, 0.05)
    points = [{"time": t, "position": eight.at(t).tolist(), "orientation": DOWN} for t in times]
    move = stack.planner.follow_trajectory(Trajectory.parse({"points": points}))
    while move.outcome is None and not move.progress:
        stack.step()
    began = stack.time
    assert stack.finish(move).outcome.code == ErrorCode.SUCCESS, move.outcome
    return began


def _as_stream(stack: Lockstep, eight: Eight, random: np.random.Generator) -> float:
    began = stack.time
    for sent in np.arange(random.uniform(0, 0.02), eight.duration + 0.1, 1 / STREAM_RATE):
        arrival = began + sent + random.uniform(0, JITTER)
        while stack.time < arrival:
            stack.step()
        stack.planner.follow(Goal(position=tuple(eight.at(sent)), orientation=DOWN), arrival, began + sent)
    return began


def rms_error(settings: Settings, plane: str, streamed: bool, random: np.random.Generator) -> float:
    """In m, against where the figure is at that very moment."""
    eight = Eight(np.array([0.45, 0, 0.35]) + random.uniform(-0.05, 0.05, 3), plane)
    with Lockstep(settings, Scene()) as stack:
        referee = Referee(stack.arm, Scene())
        referee.watch(stack.backend)
        stack.move_to(Goal(position=tuple(eight.at(np.float64(0))), orientation=DOWN))
        began = (_as_stream if streamed else _as_trajectory)(stack, eight, random)
    times = STEP * np.arange(1, len(referee.positions) + 1) - began
    judged = np.flatnonzero((times > LEAD_IN) & (times < eight.duration))
    reached = np.array([referee.tcp(referee.positions[step]).translation for step in judged])
    return float(np.sqrt(np.square(reached - eight.at(times[judged])).sum(axis=1).mean()))


def _eights(case: tuple[str, int]) -> dict[str, float]:
    random = np.random.default_rng(case[1])
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(robot=case[0], dynamics_factor=0.7, model=f"{folder}/model")
        pretrain(settings, Path(settings.model), episodes=(15, 40), steps=2000)  # a calibration is for one factor
        return {
            name: max(rms_error(settings, plane, streamed, random) for plane in PLANES for _ in range(2))
            for name, streamed in (("a trajectory", False), ("poses at 30 Hz", True))
        }


def run(options: Namespace) -> Iterator[Figure]:
    robots = ("panda", "fr3")
    for robot, errors in zip(
        robots, in_parallel(_eights, [(robot, options.seed) for robot in robots], "eights"), strict=True
    ):
        for (name, error), target in zip(errors.items(), ("<= 3", "<= 10"), strict=True):
            yield figure(f"{robot}: figure of eight as {name}, worst RMS of 4", 1000 * error, "mm", target)
    for blind, count in ((False, CROSSINGS), (True, BLIND_CROSSINGS)):
        cases = [(options.seed, index, blind) for index in range(round(count * options.share))]
        contacts, reached, seconds = np.array(in_parallel(cross, cases, "crossings")).T
        label = f"{len(cases)} crossings at 0.3 m/s" + (", the controller not told" if blind else "")
        yield figure(f"{label}: no contact", 100 - 100 * contacts.mean(), "%", None if blind else ">= 99")
        if not blind:
            yield figure(f"{label}: no contact and goal reached", 100 * (reached * (1 - contacts)).mean(), "%", ">= 99")
            yield figure(f"{label}: median time", np.median(seconds), "s")
