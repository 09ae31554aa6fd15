"""A Kalman filter on each joint's position and velocity, with the actuator's ramp as its model."""

import numpy as np

from surehand.kernels.actuator import Actuator, ramped
from surehand.kernels.compile import kernel
from surehand.messages import JOINTS, Array

POSITION_VARIANCE, VELOCITY_VARIANCE = 1e-5**2, 2e-3**2  # of the sensors, rad² and rad²/s²
# Spectral densities of what the actuator's ramp does not explain: of velocity at rest, and for each rad/s of speed.
# They are generous, so that the filter follows the sensors at once when the arm is pushed.
DRIFT_AT_REST, DRIFT_IN_MOTION = 1e-3, 0.1


@kernel
def filtered(actuator: Actuator, last: Array, covariance: Array, elapsed: float, sensed: Array) -> tuple[Array, Array]:
    """The (2, 7) position and velocity, and their (7, 2, 2) covariance, given the (2, 7) ones that were sensed.

    `last` is (4, 7): the position, velocity, ramp and command of `elapsed` s before, and `covariance` was theirs.
    """
    travel, ramp = ramped(last[2], last[3], actuator.acceleration, elapsed - actuator.lag)
    speed = max(np.abs(last[1]).max(), np.abs(ramp).max())
    mean, after = np.empty((2, JOINTS)), np.empty((JOINTS, 2, 2))
    for j in range(JOINTS):
        # Across a gap the commands are unknown, and may have used all of the acceleration.
        gap = actuator.acceleration[j] ** 2 * max(elapsed - actuator.period, 0.0)
        drift = (DRIFT_AT_REST + DRIFT_IN_MOTION * speed + gap) * elapsed
        position = last[0, j] + 0.5 * actuator.lag * (last[1, j] + last[2, j]) + travel[j]
        pp, pv, vv = covariance[j, 0, 0], covariance[j, 0, 1], covariance[j, 1, 1]
        pp += elapsed * (2 * pv + elapsed * (vv + drift / 3))
        pv += elapsed * (vv + drift / 2)
        vv += drift
        # The posterior's precision is the sum of the prediction's and the sensors'.
        spread = pp * vv - pv * pv
        scale = POSITION_VARIANCE * VELOCITY_VARIANCE / ((pp + POSITION_VARIANCE) * (vv + VELOCITY_VARIANCE) - pv * pv)
        after[j, 0, 0] = scale * (pp + spread / VELOCITY_VARIANCE)
        after[j, 1, 1] = scale * (vv + spread / POSITION_VARIANCE)
        after[j, 0, 1] = after[j, 1, 0] = scale * pv
        pulls = (sensed[0, j] - position) / POSITION_VARIANCE, (sensed[1, j] - ramp[j]) / VELOCITY_VARIANCE
        mean[0, j] = position + after[j, 0, 0] * pulls[0] + after[j, 0, 1] * pulls[1]
        mean[1, j] = ramp[j] + after[j, 1, 0] * pulls[0] + after[j, 1, 1] * pulls[1]
    return mean, after
