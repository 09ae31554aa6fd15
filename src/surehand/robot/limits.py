"""Each robot's limits, from config/robots."""

from functools import cache

from surehand.paths import SHARE
from surehand.schema import Joints, Schema
from surehand.settings import RobotName


class Taper(Schema):
    """How the velocity limit falls towards a joint's ends."""

    deceleration: Joints
    offset: Joints
    lower: Joints
    upper: Joints


class RobotSpec(Schema):
    package: str  # the installed distribution that holds the URDF
    urdf: str
    lower: Joints
    upper: Joints
    velocity: Joints
    acceleration: Joints
    jerk: Joints
    torque: Joints
    hand_speed: tuple[float, float]  # m/s and rad/s
    tapers: tuple[Taper, ...] = ()


@cache
def robot_spec(robot: RobotName) -> RobotSpec:
    return RobotSpec.read(SHARE / "config" / "robots" / f"{robot}.yaml")
