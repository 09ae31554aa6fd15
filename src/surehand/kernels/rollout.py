"""Rollouts through a physics prior plus an ensemble of swish networks, fused over the horizon.

Samples are the last axis of every batch, and their count is a multiple of WIDTH.
"""

from typing import Any, NamedTuple

import numpy as np

from surehand.kernels.actuator import ramp_shares
from surehand.kernels.compile import inline, lean, scratch
from surehand.kernels.lanes import WIDTH, Real, exp, larger, like, load, sqrt, store
from surehand.messages import JOINTS

Floats = Any  # a contiguous float32 array

TILE = 8  # outputs whose sums stay in registers
MAX_UNITS = 256


class Dynamics(NamedTuple):
    """A model, packed. Networks take the state and the action, and give a mean and a log variance for each of
    the state's first `learned` numbers."""

    weights: Floats  # (members, n): for each layer and each TILE of outputs, the biases and then a row an input
    sizes: Any  # the number of inputs, then each layer's outputs
    variance_range: Floats  # (2, learned): the least variance, and the inverse of the greatest
    acceleration: Floats  # (7,) for the arm's prior; empty for a prior that leaves the state as it is
    period: float
    lag: float


@inline
def _swish(x: Real) -> Real:
    return x / (1.0 + exp(-x))


@inline
def _dense(weights: Floats, at: int, inputs: Floats, count: int, outputs: Floats, units: int, hidden: bool) -> int:
    """One layer. Returns where the next one's weights start."""
    model = load(inputs, (0, 0))
    for unit in range(0, units, TILE):
        w = weights[at:]
        s0, s1, s2, s3 = like(model, w[0]), like(model, w[1]), like(model, w[2]), like(model, w[3])
        s4, s5, s6, s7 = like(model, w[4]), like(model, w[5]), like(model, w[6]), like(model, w[7])
        for row in range(count):
            x, k = load(inputs, (row, 0)), TILE * (row + 1)
            s0, s1, s2, s3 = s0 + x * w[k], s1 + x * w[k + 1], s2 + x * w[k + 2], s3 + x * w[k + 3]
            s4, s5, s6, s7 = s4 + x * w[k + 4], s5 + x * w[k + 5], s6 + x * w[k + 6], s7 + x * w[k + 7]
        at += TILE * (count + 1)
        store(outputs, (unit, 0), s0)
        store(outputs, (unit + 1, 0), s1)
        store(outputs, (unit + 2, 0), s2)
        store(outputs, (unit + 3, 0), s3)
        store(outputs, (unit + 4, 0), s4)
        store(outputs, (unit + 5, 0), s5)
        store(outputs, (unit + 6, 0), s6)
        store(outputs, (unit + 7, 0), s7)
    if hidden:
        for unit in range(units):
            store(outputs, (unit, 0), _swish(load(outputs, (unit, 0))))
    return at


@inline
def _network(dynamics: Dynamics, member: int, inputs: Floats, outputs: Floats, spare: Floats) -> None:
    sizes, at = dynamics.sizes, 0
    front, back = (spare, outputs) if len(sizes) % 2 else (outputs, spare)
    for layer in range(1, len(sizes)):
        at = _dense(dynamics.weights[member], at, inputs, sizes[layer - 1], front, sizes[layer], layer < len(sizes) - 1)
        inputs, front, back = front, back, front


@inline
def _arm_prior(dynamics: Dynamics, inputs: Floats, state: Floats) -> None:
    """Step position, velocity and ramp. The action among the inputs becomes the velocity that the ramp reaches."""
    lag, rest = dynamics.lag, dynamics.period - dynamics.lag
    duration = like(load(state, (0, 0)), 0.0)
    for j in range(JOINTS):
        change = load(inputs, (3 * JOINTS + j, 0)) - load(state, (2 * JOINTS + j, 0))
        duration = larger(duration, abs(change) / dynamics.acceleration[j])
    arm_share, integral = ramp_shares(duration, rest)
    ramp_share = ramp_shares(duration, dynamics.period)[0]
    for j in range(JOINTS):
        velocity, ramp = load(state, (JOINTS + j, 0)), load(state, (2 * JOINTS + j, 0))
        change = load(inputs, (3 * JOINTS + j, 0)) - ramp
        travel = (velocity + ramp) * (0.5 * lag) + ramp * rest + change * integral
        store(state, (j, 0), load(state, (j, 0)) + travel)
        store(state, (JOINTS + j, 0), ramp + change * arm_share)
        store(state, (2 * JOINTS + j, 0), ramp + change * ramp_share)
        store(inputs, (3 * JOINTS + j, 0), ramp + change * ramp_share)


@lean
def rollout(
    dynamics: Dynamics, start: Floats, actions: Floats, members: Any, noise: Floats, states: Floats, variances: Floats
) -> None:
    """Roll (steps, action, samples) actions out from a (state, samples) or (state, WIDTH) start.

    Particle p steps by the mean of the members from members[p, 0] up to members[p, 1], plus noise[p, step]
    standard deviations; all samples share that noise, so that it does not reorder them. Fills `states`,
    (particles, steps, state, samples), and, unless it is empty, the aleatoric `variances` of each step,
    (particles, steps, learned, samples).
    """
    state = scratch((MAX_UNITS, WIDTH), np.float32)
    inputs = scratch((MAX_UNITS, WIDTH), np.float32)
    outputs = scratch((MAX_UNITS, WIDTH), np.float32)
    spare = scratch((MAX_UNITS, WIDTH), np.float32)
    (steps, action_size, samples), size, learned = actions.shape, len(start), dynamics.variance_range.shape[1]
    for particle in range(len(members)):
        first, last = members[particle, 0], members[particle, 1]
        share = np.float32(1 / max(last - first, 1))
        for sample in range(0, samples, WIDTH):
            for i in range(size):
                store(state, (i, 0), load(start, (i, sample % start.shape[1])))
            for step in range(steps):
                for i in range(size):
                    store(inputs, (i, 0), load(state, (i, 0)))
                for i in range(action_size):
                    store(inputs, (size + i, 0), load(actions, (step, i, sample)))
                if len(dynamics.acceleration):
                    _arm_prior(dynamics, inputs, state)
                for member in range(first, last):
                    _network(dynamics, member, inputs, outputs, spare)
                    for i in range(learned):
                        # PETS's two softplus bounds on the log variance, with the logarithms cancelled.
                        precision = exp(-load(outputs, (learned + i, 0))) + dynamics.variance_range[1, i]
                        variance = dynamics.variance_range[0, i] + 1.0 / precision
                        change = load(outputs, (i, 0)) + sqrt(variance) * noise[particle, step, i]
                        store(state, (i, 0), load(state, (i, 0)) + change * share)
                        if len(variances):
                            store(variances, (particle, step, i, sample), variance)
                for i in range(size):
                    store(states, (particle, step, i, sample), load(state, (i, 0)))
