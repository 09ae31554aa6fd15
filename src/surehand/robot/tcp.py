"""Where the TCP is, in the base frame."""

import numpy as np
import pinocchio as pin

from surehand.kernels.kinematics import tcp_poses
from surehand.messages import Array
from surehand.robot.arm import Arm


def tcp_path(arm: Arm, positions: Array) -> Array:
    """The (n, 3) TCP positions, m, of (n, 7) configurations."""
    return tcp_poses(arm.chain, np.array(positions, float, order="C"))[:, :, 3]


def tcp_numbers(arm: Arm, position: Array) -> Array:
    """(7,): the TCP's position, m, and its quaternion, x y z w."""
    pose = tcp_poses(arm.chain, np.array([position], float))[0]
    return np.r_[pose[:, 3], pin.Quaternion(pose[:, :3].copy()).coeffs()]
