"""The model-free braking envelope: where the arm can go if an action is its last."""

from typing import NamedTuple

import numpy as np

from surehand.kernels.actuator import Actuator, advance, ramp_duration
from surehand.kernels.compile import inline, kernel, lean
from surehand.kernels.kinematics import hand_speeds
from surehand.kernels.limits import Limits, velocity_limit
from surehand.messages import JOINTS, Array

ACTION_ROW = 3  # rows before it: now, the end of the delay, and the end of the command in flight
STOP_ROWS = 6
ROWS = ACTION_ROW + 2 + STOP_ROWS
HAND_LINEAR, HAND_ANGULAR = JOINTS, JOINTS + 1

# A load bends each joint's servo, rad/kg: by inertia once the arm has some speed, and by gravity as it travels.
LOAD_BEND = (0.0025, 0.0025, 0.0025, 0.002, 0.0012, 0.0012, 0.0002)
LOAD_SPEED = 0.6  # rad/s at which the inertial bend is full


class Braking(NamedTuple):
    """The range of arms that the envelope covers."""

    actuator: Actuator
    dead_man: float  # s
    delay: float  # s, at most, beyond the actuator's own lag
    share: float  # of the deceleration, at least
    payload: float  # kg, at most


@kernel
def envelope(braking: Braking, state: Array, applied: Array, action: Array, doubt: Array) -> tuple[Array, Array, Array]:
    """Positions, velocities and radii, each (ROWS, 7), from a (3, 7) state: position, velocity and ramp.

    The path is that of the latest and weakest arm. A prompter or stronger one stops short on the same
    line, but for the turn that the commands make, which the radii cover. `doubt` is the state's own radius.
    """
    acceleration, period, lag = braking.actuator
    path, velocities, radii = np.empty((ROWS, JOINTS)), np.empty((ROWS, JOINTS)), np.empty((ROWS, JOINTS))
    q, ramp, rest = state[0].copy(), state[2].copy(), np.zeros(JOINTS)
    stop_time = 0.0
    for row in range(ROWS):
        if row == 1:
            for joint in range(JOINTS):
                q[joint] += 0.5 * (state[1, joint] + ramp[joint]) * (lag + braking.delay)
        elif row == 2:
            advance(q, ramp, applied, acceleration, period)
        elif row == ACTION_ROW:
            advance(q, ramp, action, acceleration, period)
        elif row == ACTION_ROW + 1:
            advance(q, ramp, action, acceleration, braking.dead_man - period)
            stop_time = ramp_duration(ramp, rest, acceleration) / braking.share
        elif row > ACTION_ROW + 1:
            advance(q, ramp, rest, acceleration * braking.share, stop_time / STOP_ROWS)
        for joint in range(JOINTS):
            path[row, joint], velocities[row, joint] = q[joint], ramp[joint] if row else state[1, joint]

    speed = np.abs(velocities).max()
    for row in range(ROWS):
        bend = braking.payload * (min(1.0, speed / LOAD_SPEED) + np.abs(path[row] - path[0]).max())
        for joint in range(JOINTS):
            commanded = velocities[: ACTION_ROW + 1, joint]
            turn = (commanded.max() - commanded.min()) * (braking.delay + period / 8)
            radii[row, joint] = doubt[joint] + turn + bend * LOAD_BEND[joint]
    return path, velocities, radii


@inline
def hand_share(limits: Limits, chain: Array, position: Array, velocity: Array) -> float:
    """The share of the hand's speed limits that a velocity uses."""
    linear, angular = hand_speeds(chain, position, velocity)
    return max(linear / limits.hand_linear, angular / limits.hand_angular)


@kernel
def hand_shares(limits: Limits, chain: Array, positions: Array, velocities: Array) -> Array:
    return np.array([hand_share(limits, chain, positions[row], velocities[row]) for row in range(len(velocities))])


@lean
def worst_speed(limits: Limits, chain: Array, path: Array, velocities: Array, radii: Array) -> tuple[float, int]:
    """The least slack to a velocity limit from the action on, and its joint, HAND_LINEAR or HAND_ANGULAR."""
    least, which = np.inf, -1
    for row in range(ACTION_ROW, ROWS - 1):
        for joint in range(JOINTS):
            velocity = velocities[row, joint]
            position = path[row, joint] + np.sign(velocity) * radii[row, joint]
            slack = velocity_limit(limits, joint, position, velocity) - abs(velocity)
            if slack < least:
                least, which = slack, joint
        linear, angular = hand_speeds(chain, path[row], velocities[row])
        if limits.hand_linear - linear < least:
            least, which = limits.hand_linear - linear, HAND_LINEAR
        if limits.hand_angular - angular < least:
            least, which = limits.hand_angular - angular, HAND_ANGULAR
    return least, which
