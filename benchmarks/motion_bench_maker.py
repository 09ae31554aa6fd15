"""MotionBenchMaker's Panda problems (Chamzas et al., Rice University), read from their archive or folder."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surehand.messages import Array
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Scene
from surehand.schema import read_yaml


@dataclass(frozen=True)
class Problem:
    scenario: str
    number: str
    scene: Scene
    start: Array
    end: Array  # the joint goal, of which the controller is told only the TCP's pose


def scene_files(source: Path, scratch: Path) -> list[Path]:
    if source.is_dir() and not any(source.rglob("scene*.yaml")):
        source = next(source.rglob("*.tar.*"))
    if source.is_file():
        with tarfile.open(source) as archive:
            archive.extractall(scratch, filter="data")
        source = scratch
    return sorted(source.rglob("scene[0-9]*.yaml"))


def read_problem(arm: Arm, path: Path) -> Problem:
    request = read_yaml(path.with_name(path.name.replace("scene", "request")))
    start, goals = request["start_state"]["joint_state"], request["goal_constraints"][0]["joint_constraints"]
    end = arm.in_joint_order([each["joint_name"] for each in goals], [each["position"] for each in goals], "goal")
    start = arm.in_joint_order(start["name"], start["position"], "start")
    return Problem(path.parent.name.removesuffix("_panda"), path.stem[5:], Scene.read(path), start, np.array(end))
