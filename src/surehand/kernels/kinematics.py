"""Exact forward, differential and inverse kinematics of one configuration."""

import math

import numpy as np

from surehand.kernels.compile import inline, kernel, lean, scratch
from surehand.kernels.frames import (
    Frame,
    Vector,
    compose,
    cross,
    dot,
    frame_at,
    identity,
    length,
    minus,
    next_link,
    plus,
    rotate,
    scaled,
)
from surehand.messages import JOINTS, Array

TCP = JOINTS + 1
FRAMES = TCP + 1  # the base, seven links and the TCP

IK_STEPS = 60
IK_PULLED_STEPS = 24
IK_TURN_WEIGHT = 0.3  # m that count as much as a radian


@inline
def _put_frame(frames: Array, index: int, frame: Frame) -> None:
    for column in range(4):
        frames[index, 0, column], frames[index, 1, column], frames[index, 2, column] = frame[column]


@lean
def place_links(chain: Array, position: Array, frames: Array) -> None:
    """Fill `frames`, (FRAMES, 3, 4)."""
    frame = identity(0.0)
    _put_frame(frames, 0, frame)
    for joint in range(JOINTS):
        frame = next_link(frame, chain, joint, position[joint])
        _put_frame(frames, joint + 1, frame)
    _put_frame(frames, TCP, compose(frame, frame_at(chain, JOINTS)))


@kernel
def tcp_poses(chain: Array, positions: Array) -> Array:
    """(n, 3, 4) TCP poses of (n, 7) configurations."""
    frames, poses = np.empty((FRAMES, 3, 4)), np.empty((len(positions), 3, 4))
    for index in range(len(positions)):
        place_links(chain, positions[index], frames)
        _put_frame(poses, index, frame_at(frames, TCP))
    return poses


@inline
def swing(frames: Array, joint: int, point: Vector) -> Vector:
    """The velocity of a point for each rad/s of a joint."""
    frame = frame_at(frames, joint + 1)
    return cross(frame[2], minus(point, frame[3]))


@lean
def hand_speeds(chain: Array, position: Array, velocity: Array) -> tuple[float, float]:
    """The TCP's speed in m/s and in rad/s."""
    frames = scratch((FRAMES, 3, 4), np.float64)
    place_links(chain, position, frames)
    linear = angular = (0.0, 0.0, 0.0)
    for joint in range(JOINTS):
        linear = plus(linear, scaled(swing(frames, joint, frame_at(frames, TCP)[3]), velocity[joint]))
        angular = plus(angular, scaled(frame_at(frames, joint + 1)[2], velocity[joint]))
    return length(linear), length(angular)


@inline
def _turn_towards(here: Frame, target: Frame) -> tuple[Vector, float]:
    """The rotation vector from one frame to another, and its angle."""
    axis = scaled(plus(plus(cross(here[0], target[0]), cross(here[1], target[1])), cross(here[2], target[2])), 0.5)
    cosine = 0.5 * (dot(here[0], target[0]) + dot(here[1], target[1]) + dot(here[2], target[2]) - 1)
    angle = math.atan2(length(axis), cosine)
    return scaled(axis, angle / max(length(axis), 1e-12)), angle


@lean
def pose_error(chain: Array, position: Array, target: Array) -> tuple[float, float]:
    """How far the TCP is from a (1, 3, 4) pose, in m and rad."""
    frames = scratch((FRAMES, 3, 4), np.float64)
    place_links(chain, position, frames)
    here, there = frame_at(frames, TCP), frame_at(target, 0)
    return length(minus(there[3], here[3])), _turn_towards(here, there)[1]


@inline
def _solve_in_place(system: Array) -> None:
    """Solve a positive definite system, whose last column is the right-hand side and then the solution."""
    size = len(system)
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(pivot, size + 1):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(size):
        system[row, size] /= system[row, row]


@lean
def solve_ik(chain: Array, bounds: Array, target: Array, oriented: bool, near: Array, pull: float, q: Array) -> None:
    """Move `q` in place to a (1, 3, 4) pose by damped least squares, inside (2, 7) joint bounds.

    The first steps also slide it along the null space towards `near`, by the share `pull` each.
    """
    frames = scratch((FRAMES, 3, 4), np.float64)
    jacobian, system = scratch((6, JOINTS), np.float64), scratch((6, 7), np.float64)
    step, free = scratch((JOINTS,), np.float64), scratch((JOINTS,), np.float64)
    weight = IK_TURN_WEIGHT if oriented else 0.0
    for iteration in range(IK_STEPS):
        place_links(chain, q, frames)
        here, there = frame_at(frames, TCP), frame_at(target, 0)
        error = minus(there[3], here[3]) + scaled(_turn_towards(here, there)[0], weight)
        miss = dot(error[:3], error[:3]) + dot(error[3:], error[3:])
        pulling = pull > 0 and iteration < IK_PULLED_STEPS
        if miss < 1e-14 and not pulling:
            return
        for joint in range(JOINTS):
            column = swing(frames, joint, here[3]) + scaled(frame_at(frames, joint + 1)[2], weight)
            free[joint] = 1.0
            for row in range(6):
                jacobian[row, joint] = column[row]
        for _ in range(2):  # again without the joints that press on a bound
            for joint in range(JOINTS):
                step[joint] = free[joint] * pull * (near[joint] - q[joint]) if pulling else 0.0
            for row in range(6):
                system[row, 6] = error[row]
                for joint in range(JOINTS):
                    system[row, 6] -= jacobian[row, joint] * step[joint]
                for other in range(6):
                    total = 1e-7 + 0.1 * miss if other == row else 0.0
                    for joint in range(JOINTS):
                        total += free[joint] * jacobian[row, joint] * jacobian[other, joint]
                    system[row, other] = total
            _solve_in_place(system)
            pressing, largest = False, 0.0
            for joint in range(JOINTS):
                for row in range(6):
                    step[joint] += free[joint] * jacobian[row, joint] * system[row, 6]
                largest = max(largest, abs(step[joint]))
                if (q[joint] <= bounds[0, joint] and step[joint] < 0) or (
                    q[joint] >= bounds[1, joint] and step[joint] > 0
                ):
                    free[joint], pressing = 0.0, True
            if not pressing:
                break
        for joint in range(JOINTS):
            moved = q[joint] + step[joint] * min(1.0, 0.6 / max(largest, 1e-12))
            q[joint] = min(max(moved, bounds[0, joint]), bounds[1, joint])


@kernel
def solve_ik_batch(
    chain: Array, bounds: Array, target: Array, oriented: bool, near: Array, pulls: Array, seeds: Array
) -> Array:
    """Solve from each of (n, 7) seeds in place, and return the (n, 2) errors left, in m and rad."""
    errors = np.empty((len(seeds), 2))
    for index in range(len(seeds)):
        solve_ik(chain, bounds, target, oriented, near, pulls[index], seeds[index])
        distance, angle = pose_error(chain, seeds[index], target)
        errors[index, 0], errors[index, 1] = distance, angle if oriented else 0.0
    return errors


@kernel
def solve_ik_path(chain: Array, bounds: Array, poses: Array, start: Array, pull: float) -> tuple[Array, Array]:
    """Solve (n, 3, 4) poses in turn, each from the last. Returns the (n, 7) path and the (n,) errors left."""
    path, errors, q = np.empty((len(poses), JOINTS)), np.empty(len(poses)), start.copy()
    for index in range(len(poses)):
        solve_ik(chain, bounds, poses[index : index + 1], True, start, pull, q)
        errors[index] = max(pose_error(chain, q, poses[index : index + 1]))
        for joint in range(JOINTS):
            path[index, joint] = q[joint]
    return path, errors


@kernel
def tcp_jacobian(chain: Array, position: Array) -> Array:
    """(6, 7): the TCP's linear and angular velocity, along the base's axes, for each rad/s of a joint."""
    frames, jacobian = np.empty((FRAMES, 3, 4)), np.empty((6, JOINTS))
    place_links(chain, position, frames)
    for joint in range(JOINTS):
        for row, value in enumerate(swing(frames, joint, frame_at(frames, TCP)[3]) + frame_at(frames, joint + 1)[2]):
            jacobian[row, joint] = value
    return jacobian


@lean
def level(chain: Array, upright: Array, q: Array) -> None:
    """Move `q` in place until an axis of link 7, upright[:3], is well inside upright[3] rad of the vertical."""
    frames = scratch((FRAMES, 3, 4), np.float64)
    for _ in range(8):
        place_links(chain, q, frames)
        axis = rotate(frame_at(frames, JOINTS), (upright[0], upright[1], upright[2]))
        tilt = math.atan2(math.hypot(axis[0], axis[1]), axis[2])
        if tilt < 0.1 * upright[3]:
            return
        hinge, total = scaled((axis[1], -axis[0], 0.0), 1 / max(math.hypot(axis[0], axis[1]), 1e-12)), 1e-3
        for joint in range(JOINTS):
            total += dot(frame_at(frames, joint + 1)[2], hinge) ** 2
        for joint in range(JOINTS):
            q[joint] += tilt * dot(frame_at(frames, joint + 1)[2], hinge) / total
