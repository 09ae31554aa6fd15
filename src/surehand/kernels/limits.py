"""The arm's position and velocity limits."""

import math
from typing import NamedTuple

from surehand.kernels.compile import inline
from surehand.messages import Array


class Limits(NamedTuple):
    lower: Array  # (7,) rad
    upper: Array
    velocity: Array  # (7,) rad/s
    tapers: Array  # (versions, 4, 7): deceleration, offset, lower end, upper end
    hand_linear: float  # m/s
    hand_angular: float  # rad/s


@inline
def velocity_limit(limits: Limits, joint: int, position: float, direction: float) -> float:
    """The highest speed, rad/s, of a joint at a position, moving with the sign of `direction`."""
    limit, tapers = limits.velocity[joint], limits.tapers
    for version in range(len(tapers)):
        room = tapers[version, 3, joint] - position if direction > 0 else position - tapers[version, 2, joint]
        tapered = math.sqrt(max(0.0, 2 * tapers[version, 0, joint] * room)) - tapers[version, 1, joint]
        limit = min(limit, max(0.0, tapered))
    return limit
