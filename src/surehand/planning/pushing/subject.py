"""The object of a push: where it is, and how the hand meets it."""

import math
from functools import lru_cache

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.kernels.kinematics import tcp_jacobian
from surehand.messages import JOINTS, ArmState, Array
from surehand.models.pushed import Outline, Placing, Points
from surehand.robot.arm import Arm
from surehand.robot.hulls import body
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle

LEAST_OVERLAP = 0.006  # m of the fingertips' side with the object's
MOST_TILT = 0.26  # rad
TIP_HEIGHT, FENCE_ROOM = 0.015, 0.01  # m of the fingertips above the surface, and above the workspace's floor
DEEPEST = 0.028  # m of the fingertips below the object's top. Higher up the fingers have a step, which would wedge it.
STANDOFF, OVERHEAD = 0.012, 0.035  # m from the object while the hand comes down beside it, and above it before that
TOLERANCES = {"position_tolerance": 0.004, "orientation_tolerance": 0.05}
SIDES = 48  # places around the outline from which a stroke may start


def placing_of(pose: Array, tcp: Array) -> Placing:
    """From an object's (7,) pose and the TCP's (3, 4)."""
    x, y, z, w = pose[3:]
    axis, facing = complex(1 - 2 * (y * y + z * z), 2 * (x * y + z * w)), complex(*tcp[:2, 0])
    return Placing(complex(*pose[:2]), np.exp(1j * np.angle(axis)), complex(*tcp[:2, 3]), np.exp(1j * np.angle(facing)))


def tcp_force(arm: Arm, state: ArmState) -> Array:
    """The (3,) force on the TCP, N, that best explains the external torque."""
    jacobian = tcp_jacobian(arm.chain, state.position)[:3]
    return np.linalg.pinv(jacobian.T) @ state.external_torque


@lru_cache(maxsize=4)
def _fingertips(arm: Arm) -> tuple[float, float]:
    """How far the closed fingers, or a tool, reach from the TCP along its z and its x, m."""
    hand = np.vstack([piece.vertices for piece in body(arm, (0.0, 0.0), None).pieces if piece.link == JOINTS])
    x, _, z = ((hand - arm.chain[-1, :, 3]) @ arm.chain[-1, :, :3]).T
    return z.max(), np.abs(x[z > z.max() - DEEPEST]).max()


class Subject:
    """An object at a (7,) pose, to be pushed with the side of the closed fingers while the hand points down."""

    def __init__(self, arm: Arm, thing: Obstacle, pose: Array) -> None:
        """Raises an InputError if it does not stand upright, or the fingers cannot get low enough."""
        self.thing, self.outline, self.pose = thing, Outline.of(thing), pose
        self.centre = complex(*pose[:2])
        if not is_upright(pose):
            raise InputError(f"object: {thing.name!r} does not stand upright, on its own z", ErrorCode.OBJECT_LOST)
        self.bottom, self.top = pose[2] - self.outline.height / 2, pose[2] + self.outline.height / 2
        length, thickness = _fingertips(arm)
        tip = self.bottom + min(TIP_HEIGHT, self.outline.height / 2)
        tip = max(tip, self.top - DEEPEST, arm.settings.workspace.lower[2] + FENCE_ROOM)
        if tip > self.top - LEAST_OVERLAP:
            cause = "is too flat, or lies below workspace.lower"
            raise InputError(f"object: {thing.name!r} {cause}", ErrorCode.UNREACHABLE)
        self.height, self.overhead = tip + length, self.top + OVERHEAD + length  # of the TCP
        self.touching, self.standoff = thickness, thickness + STANDOFF  # from the TCP to the outline

    @classmethod
    def at_its_place(cls, arm: Arm, thing: Obstacle) -> "Subject":
        return cls(arm, thing, np.array(thing.position + thing.orientation))

    def starts(self, axis: complex) -> Placing:
        """(SIDES,) placings in which the hand stands off the outline, and faces it."""
        around = self.outline.radius * np.exp(2j * math.pi * np.arange(SIDES) / SIDES) * 1.2
        outside = Placing(self.centre, axis, self.centre + axis * around, 1.0)
        gap, normal = self.outline.nearest(outside)
        return outside._replace(hand=outside.hand + normal * (gap - self.standoff), facing=normal)

    def clear_of(self, tcp: Array, backing: bool) -> Goal | None:
        """The goal of rising, and perhaps of backing off, if a TCP at a (3, 4) pose is beside the object."""
        gap, normal = self.outline.nearest(placing := placing_of(self.pose, tcp))
        if tcp[2, 3] > self.overhead - 2 * OVERHEAD / 3 or gap > 4 * self.standoff:
            return None
        point: Points = placing.hand - backing * normal * np.clip(self.standoff - gap, 0, STANDOFF)
        return pointing_down(point, self.overhead, placing.facing, linear=True)


def pointing_down(point: complex, height: float, facing: complex, **options: float) -> Goal:
    half = np.angle(facing) / 2
    pose = {"position": (point.real, point.imag, height), "orientation": (math.cos(half), math.sin(half), 0, 0)}
    return Goal.parse(pose | TOLERANCES | options)


def is_upright(pose: Array) -> bool:
    return bool(1 - 2 * (pose[3] ** 2 + pose[4] ** 2) > math.cos(MOST_TILT))
