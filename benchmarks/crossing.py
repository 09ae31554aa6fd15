"""An obstacle that crosses the hand's path just as the hand would be there."""

import numpy as np

from benchmarks.referee import Referee
from surehand.errors import ErrorCode
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import READY, Settings

SPEED = 0.3  # m/s
SHOULDER, SHOULDER_ROOM = np.linspace((0, 0, 0), (0, 0, 0.4), 5), 0.3  # m; what cannot get out of the way
PASSED = 2.5  # s after the crossing, until which the run goes on at least


def _problem(random: np.random.Generator, arm: Arm) -> tuple[np.ndarray, np.ndarray, Obstacle, float]:
    bare = Referee(arm, Scene(), hulls=True)
    while True:
        side = random.choice([-1, 1])
        start, end = (
            READY + np.r_[sign * random.uniform(0.6, 1.2), random.uniform(0.3, 0.9), random.uniform(-0.4, 0.4, 5)]
            for sign in (side, -side)
        )
        share = random.uniform(0.35, 0.65)
        when = 0.25 + share * abs(start[0] - end[0]) / 1.7  # about when an unhindered hand passes there
        passed, direction = bare.tcp(start + share * (end - start)).translation, random.normal(size=3)
        velocity, size = SPEED * direction / np.linalg.norm(direction), random.uniform(0.05, 0.15)
        shape = {"sphere": {"radius": size / 2}} if random.random() < 0.5 else {"box": {"size": [size] * 3}}
        place = {"position": (passed - when * velocity).tolist(), "velocity": velocity.tolist()}
        obstacle = Obstacle.parse({"name": "crossing", **shape, **place})
        lane = np.linalg.norm(np.cross(SHOULDER - passed, velocity / SPEED), axis=1).min()
        clear_start = Referee(arm, Scene(scene=(obstacle,)), hulls=True).clearance(start) > 0.015
        if lane > SHOULDER_ROOM and clear_start and bare.clearance(end) > 0.015:
            return start, end, obstacle, when


def cross(case: tuple[int, int, bool]) -> tuple[bool, bool, float]:
    """Whether there was contact, whether the goal was reached, and the time. A blind controller is not told."""
    seed, index, blind = case
    arm = Arm(Settings(robot=("panda", "fr3")[index % 2]))
    start, end, obstacle, when = _problem(np.random.default_rng([seed, index]), arm)
    scene = Scene(scene=(obstacle,))
    referee = Referee(arm, scene)
    with Lockstep(Settings(robot=arm.name, start=tuple(start)), Scene() if blind else scene) as stack:
        referee.watch(stack.backend)
        move, seconds = stack.move_to(goal := referee.goal_at(end)), stack.time
        while stack.time < when + PASSED:
            stack.step()
    reached = (
        move.outcome.code == ErrorCode.SUCCESS
        and np.less_equal(referee.miss(goal, referee.positions[-1]), (0.002, 1)).all()
    )
    return referee.contact(), bool(reached), seconds
