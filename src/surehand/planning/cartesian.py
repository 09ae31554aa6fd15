"""Joint paths along which the TCP passes through given poses."""

import numpy as np
import pinocchio as pin

from surehand.kernels.kinematics import solve_ik_path
from surehand.messages import Array
from surehand.robot.arm import Arm

LINEAR_STEP, ANGULAR_STEP = 0.005, 0.02  # m and rad between the poses of a line
LARGEST_JUMP = 0.2  # rad between neighbours, beyond which the path has crossed a singularity
POSE_TOLERANCE = 2e-4  # m and rad
ANCHOR_PULL = 0.002  # keeps the elbow from drifting on a path that repeats


def line(a: Array, b: Array) -> Array:
    """(n ≥ 2, 3, 4) poses from one (3, 4) pose to another, in a straight line and an even turn."""
    turn = pin.log3(a[:, :3].T @ b[:, :3])
    steps = int(max(np.linalg.norm(b[:, 3] - a[:, 3]) / LINEAR_STEP, np.linalg.norm(turn) / ANGULAR_STEP)) + 1
    shares = np.linspace(0, 1, steps + 1)
    return np.array(
        [np.column_stack([a[:, :3] @ pin.exp3(s * turn), a[:, 3] + s * (b[:, 3] - a[:, 3])]) for s in shares]
    )


def joint_path(arm: Arm, bounds: Array, start: Array, poses: Array) -> Array:
    """The (m, 7) configurations, from `start` on, for as many of the poses as the arm can pass without a jump."""
    path, errors = solve_ik_path(arm.chain, bounds, np.ascontiguousarray(poses), start, ANCHOR_PULL)
    jumps = np.abs(np.diff(path, axis=0, prepend=start[None])).max(axis=1)
    failed = (errors > POSE_TOLERANCE) | (jumps > LARGEST_JUMP)
    return path[: failed.argmax()] if failed.any() else path
