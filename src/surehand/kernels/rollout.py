"""Rollouts through a physics prior plus an ensemble of swish networks, fused over the horizon.

Samples are the last axis of every batch, and their count is a multiple of WIDTH.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from surehand.kernels.actuator import ramp_shares
from surehand.kernels.compile import inline, lean, scratch
from surehand.kernels.lanes import WIDTH, Floats, exp, larger, like, load, prefetch, smaller, sqrt, store
from surehand.kernels.networks import MAX_UNITS, dense, network, network_by_lane, network_in_pairs
from surehand.messages import JOINTS

Part = tuple[int, int]  # the first sample that a call works on, and the end, as multiples of WIDTH

WHOLE: Part = (0, sys.maxsize)
MAX_FEATURES = 512


class Dynamics(NamedTuple):
    """A model, packed. Networks take the state and the action, and give a mean and a log variance for each of
    the state's first `learned` numbers."""

    weights: Floats  # (members, n): for each layer and each TILE of outputs, the biases and then a row an input
    sizes: Any  # the number of inputs, then each layer's outputs
    variance_range: Floats  # (2, learned): the least variance, and the inverse of the greatest
    acceleration: Floats  # (7,) for the arm's prior; empty for a prior that leaves the state as it is
    period: float
    lag: float
    pairs: Floats = np.empty((0, 0), np.float32)  # from `weights.quantised`, or empty to compute in float32
    leanings: Floats = np.empty((0, 0), np.float32)  # (members, learned) if the weights are `pack_posterior`'s
    spring: Floats = np.empty((0, 0), np.float32)  # `compliance.spring_step`, for the compliant mode's prior
    max_lead: float = 0.0
    factors: Any = np.empty((0, 2), np.int64)  # of the products, if the weights are `pack_basis`'s
    rows: Floats = np.empty((0, 0, 0), np.float32)  # from `weights.unit_rows`, to give each sample its own member
    used: int = 0  # with `rows`: the samples that count. They take the members in turn, and a particle names any one.
    part: Part = WHOLE


@inline
def samples_of(part: Part, samples: int) -> range:
    """The first sample of each group of lanes in a part."""
    return range(part[0], min(part[1], samples), WIDTH)


@inline
def _network(dynamics: Dynamics, member: int, inputs: Floats, outputs: Floats, spare: Floats) -> None:
    sizes, weights, pairs = dynamics.sizes, dynamics.weights[member], dynamics.pairs
    if not (len(pairs) and network_in_pairs(sizes, weights, pairs[member], inputs, outputs, spare)):
        network(sizes, weights, inputs, outputs, spare)


@inline
def _process(dynamics: Dynamics, member: int, inputs: Floats, outputs: Floats, spare: Floats) -> None:
    """A Gaussian process in a network's place: the member leans from its mean by the epistemic deviation."""
    sizes, weights, learned = dynamics.sizes, dynamics.weights[member], dynamics.leanings.shape[1]
    at = dense(weights, 0, inputs, sizes[0], outputs, sizes[1])
    at = dense(weights, at, outputs, sizes[1], spare, sizes[2])
    length = known = like(load(inputs, (0, 0)), 0.0)
    for i in range(sizes[1]):
        z = load(outputs, (i, 0))
        length += z * z
        store(spare, (sizes[2] + i, 0), z)
    for point in range(sizes[2]):
        # Much smaller values would be denormal once squared, which is slow.
        store(spare, (point, 0), exp(larger(load(spare, (point, 0)) - length * 0.5, like(length, -30.0))))
    dense(weights, at, spare, sizes[2] + sizes[1], outputs, sizes[3])
    for row in range(learned, sizes[3]):
        known += load(outputs, (row, 0)) * load(outputs, (row, 0))
    doubt = sqrt(larger(1.0 - known, like(known, 0.0)))
    for i in range(learned):
        store(outputs, (i, 0), load(outputs, (i, 0)) + doubt * dynamics.leanings[member, i])
        store(outputs, (learned + i, 0), like(known, -60.0))  # the log variance: the least of its range


@inline
def _basis(dynamics: Dynamics, member: int, inputs: Floats, outputs: Floats) -> None:
    """A linear map of bounded units and their products, in a network's place."""
    sizes, weights, factors = dynamics.sizes, dynamics.weights[member], dynamics.factors
    features = scratch((MAX_FEATURES, WIDTH), np.float32)
    at = dense(weights, 0, inputs, sizes[0], features, sizes[1])
    for unit in range(sizes[1]):
        x = load(features, (unit, 0))
        store(features, (unit, 0), x / sqrt(1.0 + x * x))
    for i in range(len(factors)):
        store(features, (sizes[1] + i, 0), load(features, (factors[i, 0], 0)) * load(features, (factors[i, 1], 0)))
    dense(weights, at, features, sizes[1] + len(factors), outputs, sizes[2])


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


@inline
def _spring_prior(dynamics: Dynamics, inputs: Floats, state: Floats, causes: Floats) -> None:
    """The same for position, velocity, ramp and target: the target follows the ramp, and pulls the arm."""
    duration = zero = like(load(state, (0, 0)), 0.0)
    for j in range(JOINTS):
        change = load(inputs, (4 * JOINTS + j, 0)) - load(state, (2 * JOINTS + j, 0))
        duration = larger(duration, abs(change) / dynamics.acceleration[j])
    share, integral = ramp_shares(duration, dynamics.period)
    for j in range(JOINTS):
        ramp, target = load(state, (2 * JOINTS + j, 0)), load(state, (3 * JOINTS + j, 0))
        change, lead = load(inputs, (4 * JOINTS + j, 0)) - ramp, target - load(state, (j, 0))
        step = larger(ramp * dynamics.period + change * integral, zero - lead - dynamics.max_lead)
        step = smaller(step, zero - lead + dynamics.max_lead)
        store(causes, (j, 0), lead)
        store(causes, (JOINTS + j, 0), load(state, (JOINTS + j, 0)))
        store(causes, (2 * JOINTS + j, 0), step)
        store(state, (3 * JOINTS + j, 0), target + step)
        store(state, (2 * JOINTS + j, 0), ramp + change * share)
        store(inputs, (4 * JOINTS + j, 0), ramp + change * share)
    for i in range(2 * JOINTS):
        effect = zero
        for cause in range(3 * JOINTS):
            effect += load(causes, (cause, 0)) * dynamics.spring[i, cause]
        store(state, (i, 0), load(state, (i, 0)) + effect if i < JOINTS else effect)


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
        for sample in samples_of(dynamics.part, samples):
            for i in range(size):
                store(state, (i, 0), load(start, (i, sample % start.shape[1])))
            for step in range(steps):
                for i in range(size if first < last else 0):
                    prefetch(states, (particle, step, i, sample))  # too far apart for the processor to foresee
                    store(inputs, (i, 0), load(state, (i, 0)))
                for i in range(action_size):
                    store(inputs, (size + i, 0), load(actions, (step, i, sample)))
                if len(dynamics.spring):
                    _spring_prior(dynamics, inputs, state, spare)
                elif len(dynamics.acceleration):
                    _arm_prior(dynamics, inputs, state)
                for member in range(first, last):
                    if len(dynamics.leanings):
                        _process(dynamics, member, inputs, outputs, spare)
                    elif len(dynamics.factors):
                        _basis(dynamics, member, inputs, outputs)
                    elif len(dynamics.rows):
                        count = min(WIDTH, dynamics.used - sample)
                        network_by_lane(dynamics.sizes, dynamics.rows, sample, count, inputs, outputs)
                    else:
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
