"""The hardware launch with the real franky client against franky-sim: commissioning, goals and faults."""

import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure, figure
from benchmarks.franky_sim_rig import Rig
from benchmarks.live import LiveStack
from benchmarks.referee import Referee
from benchmarks.trials import ARM_FAULTS, IMITATED_FAULTS, NODE_FAULTS, Trials, trial_figures, walled_scene
from surehand.robot.arm import Arm
from surehand.safety.calibration import Calibration
from surehand.safety.space import FreeSpace
from surehand.scene.obstacles import Scene
from surehand.settings import READY
from surehand_ros.client import SurehandError, box
from surehand_ros.commission import running_settings

GOALS, TRIALS, FULL_TRIALS = 50, 46, 55
GOAL_RANGE, SWING = 0.9, 0.55  # rad around the ready pose


def hardware_stack(rig: Rig, *arguments: str, **settings: object) -> LiveStack:
    given = ["robot:=fr3", f"robot_ip:={rig.address}", *arguments]
    return LiveStack("hardware", given, {"hardware.realtime": False, **settings})


def commission(stack: LiveStack, *options: str) -> Calibration:
    out = stack.folder / "calibration.json"
    command = [sys.executable, "-m", "surehand", "commission", "--out", str(out), *options]
    process = subprocess.Popen(command, env=stack.environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        stack.client.sleep(0.2)
    if process.returncode:
        raise RuntimeError("commissioning failed")
    return Calibration.read(out)


def _goals(stack: LiveStack, rig: Rig, arm: Arm, count: int, random: np.random.Generator) -> Iterator[Figure]:
    referee, space, misses = Referee(arm, Scene()), FreeSpace(arm, Scene()), []
    while len(misses) < count:
        if space.slack(end := READY + random.uniform(-GOAL_RANGE, GOAL_RANGE, 7))[0] > 0.01:
            goal = referee.goal_at(end)
            try:
                stack.client.move_to(goal.position, goal.orientation)
            except SurehandError as error:
                print(f"  {error}")
                stack.client.reset()
            misses.append(referee.miss(goal, rig.history(rig.now()).position[-1]))
    within, driver = (np.array(misses) <= (0.002, 1)).all(axis=1), stack.diagnostics["/driver"]
    yield figure(f"franky-sim: {count} pose goals within 2 mm and 1°", 100 * within.mean(), "%", ">= 95")
    yield figure("franky-sim: ticks missed", 100 * int(driver["missed_ticks"]) / int(driver["commanded_ticks"]), "%")
    yield figure("franky-sim: miss rate of the bound", 100 * stack.client.verdict.miss_rate, "%")


def _faults(stack: LiveStack, rig: Rig, arm: Arm, count: int, random: np.random.Generator) -> Iterator[Figure]:
    stack.client.move_to(joints=READY)
    scene = walled_scene(arm, SWING)
    for index, wall in enumerate(scene.scene):
        stack.client.update_scene(box(f"wall {index}", wall.box.size, wall.position, orientation=wall.orientation))
    trials = Trials(stack, arm, scene, SWING, rig)
    faults = NODE_FAULTS + ARM_FAULTS
    done = [trials.run(fault, random) for fault in islice(cycle(faults), max(count, len(faults)))]
    yield from trial_figures("live, franky-sim", arm, done)
    done = [trials.run(fault, random) for fault in IMITATED_FAULTS]
    yield from trial_figures("unverified, as the stop is imitated", arm, done, judged=False)


def run(options: Namespace) -> Iterator[Figure]:
    random = np.random.default_rng(options.seed)
    with Rig() as rig, tempfile.TemporaryDirectory() as folder:
        with hardware_stack(rig, "commission:=true") as stack:
            arm, began = Arm(running_settings(stack.client)), time.monotonic()
            calibration = commission(stack, "--alpha", str(min(0.2, 0.01 / options.share)))
        yield figure("commissioning: time", (time.monotonic() - began) / 60, "min")
        yield figure("commissioning: speed covered", 100 * calibration.speed, "%")
        yield figure("commissioning: bound", calibration.bound, "σ")
        calibration.write(path := Path(folder) / "calibration.json")
        with hardware_stack(rig, f"calibration:={path}") as stack:
            yield from _goals(stack, rig, arm, round(GOALS * options.share), random)
            yield from _faults(
                stack, rig, arm, round((FULL_TRIALS if options.full else TRIALS) * options.share), random
            )
