"""From rollouts to a prediction's mean, variances and standard deviations."""

import numpy as np

from surehand.kernels.compile import kernel
from surehand.kernels.lanes import Floats
from surehand.messages import JOINTS, Array

SIGMA_FLOOR = 4e-5  # rad
# A command that acts a little early or late shifts the arm by its change of speed, however good the model.
TIMING_FLOOR = 5e-4  # s


@kernel
def position_moments(states: Floats, variances: Floats, count: int, lanes_each: int) -> Array:
    """(count, 3, steps, 7): the members' mean, their own variance summed over the steps, and the variance between
    them. Each of `count` starts has `lanes_each` samples, side by side, in each particle of a `rollout`."""
    particles, steps = states.shape[:2]
    members, moments = particles * lanes_each, np.zeros((count, 3, steps, JOINTS))
    for start in range(count):
        lanes = range(start * lanes_each, (start + 1) * lanes_each)
        for joint in range(JOINTS):
            aleatoric = 0.0
            for step in range(steps):
                mean = own = between = 0.0
                for particle in range(particles):
                    for lane in lanes:
                        mean += states[particle, step, joint, lane]
                        own += variances[particle, step, joint, lane]
                mean /= members
                aleatoric += own / members
                for particle in range(particles):
                    for lane in lanes:
                        between += (states[particle, step, joint, lane] - mean) ** 2
                moments[start, 0, step, joint], moments[start, 1, step, joint] = mean, aleatoric
                moments[start, 2, step, joint] = between / members
    return moments


@kernel
def deviations(position: Array, velocity: Array, path: Array, variances: Array, period: float) -> Array:
    """The standard deviations, rad, of a (steps, 7) path with its variances, once the floor is added."""
    result, before, change = np.empty_like(variances), position, 0.0
    for step in range(len(path)):
        for joint in range(JOINTS):
            change = np.maximum(change, abs((path[step, joint] - before[joint]) / period - velocity[joint]))
        for joint in range(JOINTS):
            result[step, joint] = np.sqrt(variances[step, joint] + SIGMA_FLOOR**2 + (TIMING_FLOOR * change) ** 2)
        before = path[step]
    return result
