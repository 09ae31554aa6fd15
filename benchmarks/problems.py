"""Random scenes and goals."""

import numpy as np

from benchmarks.referee import Referee
from surehand.messages import Array
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Obstacle, Scene

LEAST_CLEARANCE = 0.01  # m, of starts and goals


def random_obstacle(random: np.random.Generator, position: Array, size: float = 1.0) -> Obstacle:
    shapes = [
        {"box": {"size": (size * random.uniform(0.03, 0.35, 3)).tolist()}},
        {"cylinder": {"height": size * random.uniform(0.1, 0.6), "radius": size * random.uniform(0.02, 0.1)}},
        {"sphere": {"radius": size * random.uniform(0.04, 0.15)}},
    ]
    pose = {"position": position.tolist(), "orientation": random.normal(size=4).tolist()}
    return Obstacle.parse(shapes[random.integers(3)] | pose)


def clear_configuration(random: np.random.Generator, referee: Referee) -> Array:
    """Uniform over the joint ranges, less 10 mrad at each end, and clear of everything."""
    limits = referee.arm.limits
    while True:
        position = random.uniform(limits.lower + 0.01, limits.upper - 0.01)
        if referee.clearance(position) >= LEAST_CLEARANCE:
            return position


def scene_between(random: np.random.Generator, arm: Arm, start: Array, end: Array, count: int) -> Scene:
    """Obstacles that leave two configurations clear, each near the hand's path on the straight line between them."""
    bare, obstacles, scatter = Referee(arm, Scene()), [], 0.1
    while len(obstacles) < count:
        passed = bare.tcp(start + random.uniform(0.2, 0.8) * (end - start)).translation
        obstacle = random_obstacle(random, passed + random.normal(0, scatter, 3))
        referee = Referee(arm, Scene(scene=(obstacle,)), hulls=True)
        if min(referee.clearance(start), referee.clearance(end)) >= LEAST_CLEARANCE:
            obstacles.append(obstacle)
        else:
            scatter = min(0.5, scatter + 0.02)
    return Scene(scene=tuple(obstacles))
