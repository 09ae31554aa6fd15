"""The Panda among eight boxes, packed for the timed searches."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.workloads import Budget, Reaching
from surehand.kernels.actuator import Actuator
from surehand.kernels.costs import TERMS, Problem
from surehand.kernels.kinematics import tcp_poses
from surehand.messages import JOINTS
from surehand.models.ensemble import pack
from surehand.models.store import load_model
from surehand.planning.spheres import SphereModel
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.layout import pack_obstacle
from surehand.scene.obstacles import Box, Obstacle, Scene
from surehand.settings import Settings

BOXES = 8
SCATTERED = (0.25, 0.6)  # m from the middle of the arm to a box's centre
CROWDED = (0.0, 0.2)
MIDDLE = (0.1, 0.0, 0.55)  # m, of the arm in its ready pose
INSTANT = 1e9  # rad/s², which makes the prior a plain integrator


def full_problem(
    budget: Budget, distances: tuple[float, float], seed: int, boxes: int = BOXES, turn: float = 0.5
) -> Reaching:
    """The shipped model, and every cost term at its default weight. Each joint's goal is within `turn`, rad."""
    arm, random = Arm(Settings()), np.random.default_rng(seed)
    obstacles = [
        Obstacle(
            box=Box(size=tuple(random.uniform(0.1, 0.3, 3))),
            position=tuple(MIDDLE + Rotation.random(None, random).apply([random.uniform(*distances), 0, 0])),
            orientation=tuple(Rotation.random(None, random).as_quat()),
        )
        for _ in range(boxes)
    ]
    start = np.array(arm.settings.start)
    goal = np.tile(start + random.uniform(-turn, turn, JOINTS), (budget.steps, 1))
    acceleration, period, _ = arm.actuator
    problem = Problem(
        spheres=SphereModel(FreeSpace(arm, Scene())).inscribed,
        obstacles=np.vstack([pack_obstacle(box) for box in obstacles], dtype=np.float32),
        bounds=np.float32([arm.limits.lower, arm.limits.upper]),
        acceleration=np.float32(acceleration),
        period=period,
        ramp=np.zeros(JOINTS, np.float32),
        reference=np.float32(goal),
        poses=np.float32(tcp_poses(arm.chain, goal)),
        weights=np.float32([getattr(arm.settings.planner.weights, term) for term in TERMS]),
    )
    state = np.r_[start, np.zeros(2 * JOINTS)]
    return Reaching(budget, problem, load_model(arm).dynamics, state, arm.speed_cap(), acceleration * period)


def kinematic_problem(
    budget: Budget, distances: tuple[float, float], seed: int, period: float = 0.02, **scene: Any
) -> Reaching:
    """Joints that follow their commands at once, with the pose and obstacle terms alone."""
    full = full_problem(budget, distances, seed, **scene)
    problem = full.problem._replace(period=period, weights=full.problem.weights * np.isin(TERMS, ("pose", "obstacles")))
    actuator = Actuator(np.full(JOINTS, INSTANT), problem.period, 0.0)
    return Reaching(budget, problem, pack(None, actuator), full.start, full.speed_cap, np.full(JOINTS, INSTANT))
