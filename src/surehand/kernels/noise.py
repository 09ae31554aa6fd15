"""Normal noise from a counter-based generator, which needs no state between numbers and so vectorises."""

import math

import numpy as np

from surehand.kernels.compile import inline, lean
from surehand.kernels.lanes import WIDTH, Floats, load, log, sincos, sqrt, store

_GAMMA, _FIRST_MIX, _SECOND_MIX = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inline
def _split_mix(counter: int) -> np.uint64:
    """SplitMix64's output at a place in its sequence."""
    z = np.uint64(counter) * _GAMMA
    z = (z ^ (z >> np.uint64(30))) * _FIRST_MIX
    z = (z ^ (z >> np.uint64(27))) * _SECOND_MIX
    return z ^ (z >> np.uint64(31))


@inline
def _fill_normal(counter: int, white: Floats) -> None:
    """Box and Muller's method, on each two rows. It uses a counter for each two numbers."""
    rows, samples = white.shape
    for row in range(0, rows, 2):
        for sample in range(samples):
            bits = _split_mix(counter + sample)
            white[row, sample] = np.int32(bits >> np.uint64(40))
            white[row + 1, sample] = np.int32(bits & np.uint64(2**24 - 1))
        counter += samples
    for row in range(0, rows, 2):
        for sample in range(0, samples, WIDTH):
            radius = sqrt(abs(2.0 * log((load(white, (row, sample)) + 1.0) * 2.0**-24)))
            sine, cosine = sincos(load(white, (row + 1, sample)) * (math.pi * 2.0**-23))
            store(white, (row, sample), radius * cosine)
            store(white, (row + 1, sample), radius * sine)


@lean
def perturb(counter: int, basis: Floats, mean: Floats, spread: Floats, white: Floats, batch: Floats) -> int:
    """Fill a (steps, actions, samples) batch with mean + spread × (basis @ noise), and return the next counter.

    `basis` is (steps, waves), and `white` is (waves, samples) scratch space. Waves come in twos.
    """
    steps, actions, samples = batch.shape
    for action in range(actions):
        _fill_normal(counter, white)
        counter += white.size // 2
        for step in range(steps):
            for sample in range(0, samples, WIDTH):
                even, odd = load(white, (0, sample)) * basis[step, 0], load(white, (1, sample)) * basis[step, 1]
                for wave in range(2, len(white), 2):
                    even += load(white, (wave, sample)) * basis[step, wave]
                    odd += load(white, (wave + 1, sample)) * basis[step, wave + 1]
                store(batch, (step, action, sample), (even + odd) * spread[step, action] + mean[step, action])
    return counter
