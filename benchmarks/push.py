"""Pushing: learn an object from play, then push it to goals that play never saw. Only a noisy tracker is watched."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure, figure, in_parallel
from surehand.errors import ErrorCode
from surehand.learning.pushing import PushLesson, SimulatedPlayground, learn_pushing
from surehand.models.pushed_store import StoredObject, load_object_models
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import Settings

NAME, HEIGHT, MASS = "thing", 0.05, 0.3  # m and kg
BOX, CYLINDER = {"box": {"size": (0.1, 0.07, HEIGHT)}}, {"cylinder": {"height": HEIGHT, "radius": 0.04}}
# Each with where the simulator puts its centre of mass, in shares of its half extents.
OBJECTS = {"box": (BOX, (0, 0, 0)), "cylinder": (CYLINDER, (0, 0, 0)), "off-centre box": (BOX, (0.6, 0.5, 0))}
GOALS, DISTANCES, WITHIN = 50, (0.1, 0.25), 0.02  # and m
HOME, AREA = (0.5, 0.0), np.array([[0.35, -0.3], [0.65, 0.3]])  # m: where play starts, and where starts and goals lie


@dataclass(frozen=True)
class Result:
    cause: str  # of a failure that the stack reported
    miss: float  # m, by the simulator's true pose
    seconds: float
    strokes: int
    vetoes: int
    strayed: bool  # the arm pressed on anything, other than with its hand on the object
    plan_ms: list[float]


def scene_with(kind: str, place: tuple[float, ...], yaw: float) -> Scene:
    pose = {"position": (*place, HEIGHT / 2), "orientation": (0, 0, np.sin(yaw / 2), np.cos(yaw / 2))}
    thing = {"name": NAME, "mass": MASS, "tracked": True, **OBJECTS[kind][0], **pose}
    return Scene.parse({"scene": [thing], "allowed": [NAME]})


def settings_for(kind: str, random: np.random.Generator) -> Settings:
    return Settings().override({"seed": int(random.integers(2**32)), "sim.mass_offset": OBJECTS[kind][1]})


def learn(case: tuple[str, int]) -> tuple[dict[str, StoredObject], float]:
    """The model, and all the arm's time that went into it, s."""
    kind, seed = case
    settings = settings_for(kind, np.random.default_rng([seed, list(OBJECTS).index(kind)]))
    with tempfile.TemporaryDirectory() as folder, SimulatedPlayground(settings, scene_with(kind, HOME, 0)) as stack:
        lesson = PushLesson(NAME, Path(folder) / "model")
        learn_pushing(stack, stack.arm, stack.planner.space.world, lesson, lambda line: None)
        return load_object_models(settings, lesson.out), stack.time


def push(case: tuple[str, int, int, dict[str, StoredObject]]) -> Result:
    """From the ready pose, with the object at a random place and turn."""
    kind, seed, index, models = case
    random = np.random.default_rng([seed, list(OBJECTS).index(kind), 1 + index])
    start, goal = random.uniform(*AREA, (2, 2))
    while not DISTANCES[0] <= np.linalg.norm(goal - start) <= DISTANCES[1]:
        start, goal = random.uniform(*AREA, (2, 2))
    scene = scene_with(kind, tuple(start), random.uniform(-np.pi, np.pi))
    ticks: list[Tick] = []
    strays: list[bool] = []
    with Lockstep(settings_for(kind, random), scene) as stack:
        stack.planner.object_models, stack.on_tick = models, ticks.append
        stack.backend.on_step = lambda position, velocity: strays.append(stack.backend.is_pressing(but=NAME))
        move = stack.move_to(Goal(object=NAME, position=(*goal, HEIGHT / 2)))
        miss = float(np.linalg.norm(stack.backend.pose_of(NAME)[:2] - goal))
    cause = "" if move.outcome.code == ErrorCode.SUCCESS else f"{move.outcome.code.name}: {move.outcome.message}"
    vetoes, plan_ms = sum(not each.verdict.admitted for each in ticks), [1000 * each.plan_seconds for each in ticks]
    return Result(cause, miss, stack.time, move.strokes, vetoes, any(strays), plan_ms[-move.ticks :])


def run(options: Namespace) -> Iterator[Figure]:
    learned = in_parallel(learn, [(kind, options.seed) for kind in OBJECTS], "playing")
    for kind, (models, seconds) in zip(OBJECTS, learned, strict=True):
        cases = [(kind, options.seed, index, models) for index in range(max(1, round(options.share * GOALS)))]
        results = in_parallel(push, cases, kind)
        reached = [not each.cause and each.miss <= WITHIN for each in results]
        for index in np.flatnonzero(np.logical_not(reached)):
            print(f"{kind}, goal {index}: {1000 * results[index].miss:.0f} mm off. {results[index].cause}")
        misses = [1000 * each.miss for each in results]
        yield figure(f"{kind}: interaction", seconds, "s", "<= 180")
        yield figure(f"{kind}: goals reached within 2 cm", 100 * np.mean(reached), "%", ">= 90")
        yield figure(f"{kind}: median miss", np.median(misses), "mm")
        yield figure(f"{kind}: largest miss", max(misses), "mm")
        yield figure(f"{kind}: median time", np.median([each.seconds for each in results]), "s")
        yield figure(f"{kind}: mean strokes", np.mean([each.strokes for each in results]))
        yield figure(f"{kind}: pushes with any other contact", sum(each.strayed for each in results), "", "= 0")
        yield figure(f"{kind}: vetoed ticks", sum(each.vetoes for each in results))
        plan_ms = np.concatenate([each.plan_ms for each in results])
        yield figure(f"{kind}: planning a tick, p99", np.percentile(plan_ms, 99), "ms", "< 20")
