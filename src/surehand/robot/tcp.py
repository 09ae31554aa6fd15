"""Where the TCP is, in the base frame."""

import numpy as np
import pinocchio as pin

from surehand.kernels.kinematics import tcp_poses
from surehand.messages import Array
from surehand.robot.arm import Arm


def tcp_pose(arm: Arm, position: Array) -> Array:
    """The (3, 4) rotation and position, m, of a (7,) configuration."""
    return tcp_poses(arm.chain, np.array([position], float))[0]


def hand_pose(arm: Arm, position: Array) -> pin.SE3:
    """The hand's own TCP, without `tool.offset`. A held object is placed in this frame."""
    tcp = tcp_pose(arm, position)
    return pin.SE3(tcp[:, :3], tcp[:, 3] - tcp[:, :3] @ arm.settings.tool.offset)


def tcp_path(arm: Arm, positions: Array) -> Array:
    """The (n, 3) TCP positions, m, of (n, 7) configurations."""
    return tcp_poses(arm.chain, np.array(positions, float, order="C"))[:, :, 3]


def tcp_numbers(arm: Arm, position: Array) -> Array:
    """(7,): the TCP's position, m, and its quaternion, x y z w."""
    pose = tcp_pose(arm, position)
    return np.r_[pose[:, 3], pin.Quaternion(pose[:, :3].copy()).coeffs()]
