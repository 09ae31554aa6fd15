"""The arm's velocity ramp: every joint heads for the command, and all arrive together."""

from typing import NamedTuple

import numpy as np

from surehand.kernels.compile import inline, kernel
from surehand.kernels.lanes import Real, smaller
from surehand.messages import JOINTS, Array


class Actuator(NamedTuple):
    acceleration: Array  # (7,) rad/s², with the dynamics factor
    period: float  # s
    lag: float  # s by which the arm trails the ramp


@inline
def ramp_shares(duration: Real, elapsed: Real) -> tuple[Real, Real]:
    """For a ramp that takes `duration` s: the share done after `elapsed` s, and that share's integral in s."""
    ramping = smaller(duration, elapsed)
    share = (ramping + 1e-12) / (duration + 1e-12)
    return share, share * (elapsed - 0.5 * ramping)


@inline
def ramp_duration(velocity: Array, command: Array, acceleration: Array) -> float:
    duration = 0.0
    for j in range(JOINTS):
        duration = max(duration, abs(command[j] - velocity[j]) / acceleration[j])
    return duration


@inline
def advance(position: Array, velocity: Array, command: Array, acceleration: Array, elapsed: float) -> None:
    """Follow the ramp for `elapsed` s, in place."""
    share, integral = ramp_shares(ramp_duration(velocity, command, acceleration), elapsed)
    for j in range(JOINTS):
        change = command[j] - velocity[j]
        position[j] += velocity[j] * elapsed + change * integral
        velocity[j] = command[j] if share == 1.0 else velocity[j] + change * share


@kernel
def ramped(velocity: Array, command: Array, acceleration: Array, elapsed: float) -> tuple[Array, Array]:
    """The distance covered, and the velocity reached, after `elapsed` s on the ramp."""
    distance, reached = np.zeros(JOINTS), velocity.copy()
    advance(distance, reached, command, acceleration, elapsed)
    return distance, reached
