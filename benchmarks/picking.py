"""Pick and place over a wall, with the grasp left to the simulator's contact physics."""

import numpy as np
import pinocchio as pin

from surehand.errors import ErrorCode
from surehand.messages import HAND_OPEN
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import Settings

DROP, LIFT, FORCE = 0.004, 0.08, 40.0  # m, m and N
PLACED_WITHIN, UPRIGHT_WITHIN = 0.005, 0.05  # m and rad


def _turned(yaw: float, down: bool) -> tuple[float, ...]:
    return (np.cos(yaw / 2), np.sin(yaw / 2), 0, 0) if down else (0, 0, np.sin(yaw / 2), np.cos(yaw / 2))


def pick_and_place(case: tuple[int, int]) -> str:
    """What went wrong; empty if the object stands at its place."""
    random = np.random.default_rng(case)
    side, (yaw, final_yaw) = random.choice([-1, 1]), random.uniform(-0.7, 0.7, 2)
    source, place = (
        np.array([random.uniform(0.35, 0.62), sign * random.uniform(0.17, 0.35)]) for sign in (side, -side)
    )
    height, width = random.uniform(0.04, 0.1), random.uniform(0.025, 0.06)
    shapes = [
        {"box": {"size": (random.uniform(0.03, 0.06), width, height)}},
        {"cylinder": {"height": height, "radius": width / 2}},
    ]
    pose = {"position": (*source, height / 2), "orientation": _turned(yaw, down=False)}
    thing = Obstacle.parse({"name": "thing", "mass": random.uniform(0.05, 0.5), **shapes[random.integers(2)], **pose})
    wall_height = random.uniform(0.1, 0.3)
    wall = Obstacle.parse(
        {"name": "wall", "box": {"size": (0.4, 0.02, wall_height)}, "position": (0.55, 0, wall_height / 2)}
    )
    grip_height = max(height - 0.025, 0.02)
    with Lockstep(Settings(robot=("panda", "fr3")[case[1] % 2]), Scene(scene=(thing, wall))) as stack:

        def move(xy: np.ndarray, above: float, **options: object) -> object:
            return stack.move_to(Goal.parse({"position": (*xy, grip_height + above), **options}))

        steps = {
            "reach": lambda: move(source, 0, orientation=_turned(yaw, down=True), approach=LIFT),
            "grasp": lambda: stack.grip(0.0, FORCE),
            "lift": lambda: move(source, LIFT, linear=True),
            "carry": lambda: move(place, DROP, orientation=_turned(final_yaw, down=True), approach=LIFT, max_tilt=0.15),
            "let go": lambda: stack.grip(HAND_OPEN),
            "leave": lambda: move(place, LIFT, linear=True),
        }
        for name, step in steps.items():
            if (outcome := step().outcome).code != ErrorCode.SUCCESS:
                return f"{name}: {outcome.message}"
        final = pin.XYZQUATToSE3(np.array(stack.backend.pose_of("thing")))
    miss, tilt = np.linalg.norm(final.translation - (*place, height / 2)), np.arccos(min(final.rotation[2, 2], 1))
    return "" if miss <= PLACED_WITHIN and tilt <= UPRIGHT_WITHIN else f"{miss * 1000:.1f} mm and {tilt:.2f} rad off"
