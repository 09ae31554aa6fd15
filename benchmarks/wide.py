"""Each feature through each interface, at its usual size and at ten times that. It has no targets: it finds gaps."""

import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from surehand_msgs.srv import Predict
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from benchmarks.figures import Figure, figure
from benchmarks.live import LiveStack
from benchmarks.scaling import TOUR, crowd
from surehand.learning.collect import provisional
from surehand.learning.datasets import Data
from surehand.learning.learn import SimulatedStack, exercises, lasting, surveyed
from surehand.messages import JOINTS
from surehand.models.moments import propagate_moments
from surehand.models.store import load_model
from surehand.paths import SHARE
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene, Sphere
from surehand.settings import READY, Settings
from surehand.studies.plane import SAMPLES, STEPS, Plane
from surehand_ros.client import sphere

SCALES, REPEATS = (1, 10), 15
DATA_TIME, OBSTACLES, PREDICTED_STEPS = 60.0, 25, 25
TASK = SHARE / "sim" / "tasks" / "over_the_wall.yaml"
BALL = (0.03, (0.0, 1.2, 1.5))  # its radius and place, m: out of every move's way


def _timed(name: str, work: Callable[[], object], repeats: int = 1) -> Figure:
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return figure(name, 1000 * statistics.median(seconds), "ms")


def _command(name: str, *arguments: object) -> Figure:
    line = [sys.executable, "-m", "surehand", *map(str, arguments)]
    return _timed(f"command: {name}", lambda: subprocess.run(line, check=True, capture_output=True))


def _data(folder: Path, scale: int, seed: int) -> Iterator[Figure]:
    """Leaves a model of each kind in the folder."""
    settings, bag = Settings(seed=seed, record=str(folder / "bag")).override({"sim.delay": 0.01}), folder / "bag"
    with SimulatedStack(settings, load_model(Arm(settings))) as stack:
        lasting(stack.arm, exercises(stack, surveyed(stack, stack.space, lambda _: None)), scale * DATA_TIME)
    yield _timed(f"Python: read a bag, ×{scale}", lambda: Data([bag]).load(Settings()))
    for kind in ("ensemble", "gp"):
        yield _command(f"train {kind}, ×{scale}", "train", bag, "--out", folder / kind, "--kind", kind, "--alpha", 0.2)
    yield _command(f"evaluate, ×{scale}", "evaluate", folder / "ensemble", bag)
    yield _command(f"report, ×{scale}", "report", next(bag.iterdir()))
    runpy.run_path(str(SHARE / "examples" / "own_model.py"))["main"](str(bag), str(folder / "torch"))


def _ticks(changes: dict[str, object], scene: Scene, explore: float = 0.0) -> np.ndarray:
    """(ticks, 3): the planner's, the guide's and the gate's ms, on a short tour."""
    settings, ticks = Settings().override(changes), []
    model = load_model(Arm(settings))
    with Lockstep(settings, scene, model, provisional(settings, model)) as stack:
        stack.on_tick = ticks.append
        for stop in TOUR[:2]:
            stack.move_to(Goal(joints=tuple(stop), explore=explore), 5.0)
    return 1000 * np.array([(tick.plan_seconds, tick.guide_seconds, tick.gate_seconds) for tick in ticks])


def _planning(models: Path, scene: Scene, scale: int) -> Iterator[Figure]:
    budget = {"planner.samples": scale * Settings().planner.samples}
    ways = {name: {"planner.optimizer": name} for name in ("cem", "mppi", "random")}
    ways |= {f"a learned {kind} model": {"model": str(models / kind)} for kind in ("ensemble", "gp", "torch")}
    ways["a torch cost"] = {"planner.cost": f"{SHARE}/examples/custom_cost.py:slow_when_low"}
    for name, changes in ways.items():
        yield figure(f"Python: plan a tick, {name}, ×{scale}", np.median(_ticks(budget | changes, scene)[:, 0]), "ms")
    exploring = _ticks(budget, scene, explore=1.0)[: Settings().ticks(1.0), 0]
    yield figure(f"Python: plan a tick, exploring, ×{scale}", np.median(exploring), "ms")


def _scene(scene: Scene, scale: int) -> Iterator[Figure]:
    _, guide, gate = _ticks({}, scene).T
    yield figure(f"Python: guide, for a goal, ×{scale}", guide.sum() / 2, "ms")
    yield figure(f"Python: gate, ×{scale}", np.median(gate), "ms")
    with Lockstep(Settings(), scene) as stack:
        ball = Obstacle(name="ball", sphere=Sphere(radius=BALL[0]), position=BALL[1])
        yield _timed(f"Python: change the scene, ×{scale}", lambda: stack.edit_scene(put=[ball]), REPEATS)


def _live(scene: Scene, scale: int) -> Iterator[Figure]:
    began = time.perf_counter()
    with LiveStack(scene=scene) as stack:
        client = stack.client
        yield figure(f"launch: ready, ×{scale}", 1000 * (time.perf_counter() - began), "ms")
        points = [JointTrajectoryPoint(velocities=[0.1] * JOINTS)] * (scale * PREDICTED_STEPS)
        actions = JointTrajectory(joint_names=client.joint_names, points=points)
        for name, work in {
            "service: plan": partial(client.plan, joints=TOUR[0]),
            "service: predict": partial(client.call, Predict, "world_model/predict", actions=actions),
            "service: change the scene": partial(client.update_scene, sphere("ball", *BALL)),
            "action: a move to where the arm is": partial(client.move_to, joints=READY),
        }.items():
            yield _timed(f"{name}, ×{scale}", work, REPEATS)
        client.select_source("policy")
        delays = []
        for index in range(REPEATS):
            stack.wait_for_rest()
            began = time.perf_counter()
            client.send_velocity([0.01 * (-1) ** index] * JOINTS)
            client.wait(lambda: any(stack.measurements[-1].applied))
            delays.append(time.perf_counter() - began)
        yield figure(f"topic: from a policy to the driver, ×{scale}", 1000 * statistics.median(delays), "ms")


def run(options: Namespace) -> Iterator[Figure]:
    random, plane = np.random.default_rng(options.seed + 1000), Plane(options.seed)
    scenes = {scale: crowd(Arm(Settings()), scale * OBSTACLES, random) for scale in SCALES}
    with tempfile.TemporaryDirectory() as name:
        yield _command("--help", "--help")
        yield _command("run the README's task", "run", TASK, "--out", name)
        for scale in SCALES:
            yield from _data(Path(name, str(scale)), scale, options.seed)
            yield from _planning(Path(name, "1"), scenes[1], scale)
            yield from _scene(scenes[scale], scale)
            actions = random.uniform(-1, 1, (STEPS, scale * SAMPLES, 2))
            moments = partial(propagate_moments, plane.posterior, plane.start, actions)
            yield _timed(f"Python: match moments over a batch, ×{scale}", moments, 3)
            yield from _live(scenes[scale], scale)
