"""PILCO's moment matching: the exact mean and covariance of a function's output under a Gaussian input.

Each `through_` function also returns its pullback, which takes a scalar's gradient by the results to its gradient by
the arguments. On arrays this small, that is several times quicker than torch's autograd. Leading axes are a batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surehand.messages import Array
from surehand.models.process import Posterior


class Gaussian(NamedTuple):
    mean: Array  # (..., inputs)
    covariance: Array  # (..., inputs, inputs), which may be singular


class Moments(NamedTuple):
    mean: Array  # (..., outputs)
    covariance: Array  # (..., outputs, outputs)
    slope: Array  # (..., inputs, outputs): the mean derivative. Times the input's covariance, it is the cross term.


# The gradient by the input, and by a process's transform, points and weights.
Pullback = Callable[[Moments], tuple[Gaussian, dict[str, Array]]]


def _t(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _outer(left: Array, right: Array) -> Array:
    return left[..., None] * right[..., None, :]


def through_process(posterior: Posterior, given: Gaussian) -> tuple[Moments, Pullback]:
    """The output's covariance has both the epistemic and the aleatoric variance in it."""
    transform, weights, line = posterior.transform, posterior.weights, posterior.slope
    centred, leverage = given.mean - posterior.centre, given.covariance @ transform
    z, spread = centred @ transform, transform.T @ leverage
    offsets, widened = posterior.points - z[..., None, :], np.eye(len(line)) + np.multiply.outer((1, 2), spread)
    (once, twice), volumes = np.linalg.inv(widened), np.linalg.slogdet(widened)[1][..., None]

    # E[k], and the expected gradient of k @ weights, which by Stein's lemma gives its covariance with the input.
    pulled = offsets @ once
    first = np.exp(-0.5 * ((pulled * offsets).sum(-1) + volumes[0]))[..., None]
    shares = first * weights
    radial, bend = shares.sum(-2), _t(pulled) @ shares

    # E[k kᵀ]
    shrinking = twice @ spread
    shrunk = offsets @ shrinking
    own = 0.5 * ((shrunk - offsets) * offsets).sum(-1) - 0.25 * volumes[1]
    second = shrunk @ _t(offsets)
    second += own[..., None]
    second += own[..., None, :]
    weighted = np.exp(second, out=second) @ weights

    unknown = np.maximum(1 - second.reshape(*z.shape[:-1], -1) @ posterior.precision.ravel(), 0)[..., None, None]
    slope, doubt = line + bend, np.diag(posterior.signal)
    covariance = weights.T @ weighted - _outer(radial, radial) + line.T @ spread @ slope + _t(bend) @ spread @ line
    covariance += unknown * doubt + np.diag(posterior.noise)

    def pull(by: Moments) -> tuple[Gaussian, dict[str, Array]]:
        by_slope, by_radial = transform.T @ by.slope, by.mean[..., None, :] - 2 * radial[..., None, :] @ by.covariance
        by_bend = by_slope + 2 * spread @ line @ by.covariance
        by_spread = slope @ by.covariance @ _t(slope) - bend @ by.covariance @ _t(bend)

        by_unknown = (by.covariance * doubt).sum((-1, -2), keepdims=True) * (unknown > 0)
        by_log_second = (weights @ by.covariance @ weights.T - by_unknown * posterior.precision) * second
        rows, moved = by_log_second.sum(-1, keepdims=True), by_log_second @ offsets
        by_offsets = 2 * (moved @ shrinking + rows * (shrunk - offsets))
        by_spread += twice @ (_t(offsets) @ (moved + rows * offsets)) @ twice - rows.sum(-2, keepdims=True) * twice

        by_shares = pulled @ by_bend + by_radial
        half_by_log_first = 0.5 * (by_shares * shares).sum(-1, keepdims=True)
        through_pulled = (shares @ _t(by_bend) - half_by_log_first * offsets) @ once
        by_offsets += through_pulled - half_by_log_first * pulled
        by_spread -= _t(pulled) @ through_pulled + half_by_log_first.sum(-2, keepdims=True) * once

        by_z, by_spread = by.mean @ line.T - by_offsets.sum(-2), 0.5 * (by_spread + _t(by_spread))
        return Gaussian(by_z @ transform.T, transform @ by_spread @ transform.T), {
            "transform": _outer(centred, by_z) + 2 * leverage @ by_spread + by.slope @ _t(slope),
            "points": by_offsets,
            "weights": first * by_shares + 2 * weighted @ by.covariance,
        }

    return Moments(z @ line + posterior.offset + radial, covariance, transform @ slope), pull


class Sines(NamedTuple):
    """The function sin(x @ rates + phases) @ mix + offset."""

    rates: Array  # (inputs, k)
    phases: Array  # (k,)
    mix: Array  # (k, outputs)
    offset: Array  # (outputs,)


def through_sines(function: Sines, given: Gaussian) -> tuple[Moments, Pullback]:
    rates, phases, mix, offset = function
    angles, spread = given.mean @ rates + phases, rates.T @ given.covariance @ rates
    fading = -0.5 * spread.diagonal(0, -2, -1)
    # The means of exp(i a), exp(i (a − b)) and exp(i (a + b)) have every moment as a real or an imaginary part.
    logarithms = fading + 1j * angles
    single = np.exp(logarithms)
    apart = np.exp(logarithms[..., None] + logarithms.conj()[..., None, :] + spread)
    together = np.exp(logarithms[..., None] + logarithms[..., None, :] - spread)
    sines, cosines, products = single.imag, single.real, 0.5 * (apart - together)

    def pull(by: Moments) -> tuple[Gaussian, dict[str, Array]]:
        by_products = mix @ by.covariance @ mix.T
        by_sines = by.mean @ mix.T - 2 * (by_products * sines[..., None, :]).sum(-1)
        by_cosines = (rates.T @ by.slope * mix).sum(-1)
        by_logarithms = (by_cosines - 1j * by_sines) * single + 2 * (by_products * products).sum(-1)
        by_spread = 0.5 * (by_products * (apart + together).real - by_logarithms.real[..., None] * np.eye(len(mix)))
        return Gaussian(-by_logarithms.imag @ rates.T, rates @ by_spread @ rates.T), {}

    covariance = mix.T @ (products.real - _outer(sines, sines)) @ mix
    return Moments(sines @ mix + offset, covariance, rates * cosines[..., None, :] @ mix), pull


def through_update(
    given: Gaussian, matched: tuple[Moments, Pullback], place: slice, add: bool = False
) -> tuple[Gaussian, Callable[[Gaussian], tuple[Gaussian, dict[str, Array]]]]:
    """The Gaussian after a function's output replaces the input's numbers at `place`, or is added to them."""
    (output, pull_output), kept = matched, np.ones(given.mean.shape[-1])
    kept[place] = add
    both_kept, cross = _outer(kept, kept), given.covariance @ output.slope * kept[:, None]
    mean, covariance = given.mean * kept, given.covariance * both_kept
    mean[..., place] += output.mean
    covariance[..., place, place] += 0.5 * (output.covariance + _t(output.covariance))
    covariance[..., place] += cross
    covariance[..., place, :] += _t(cross)

    def pull(by: Gaussian) -> tuple[Gaussian, dict[str, Array]]:
        by_cross = by.covariance[..., place] * kept[:, None]
        by_output = Moments(by.mean[..., place], by.covariance[..., place, place], 2 * given.covariance @ by_cross)
        (by_input, by_parameters), half = pull_output(by_output), by_cross @ _t(output.slope)
        by_covariance = by.covariance * both_kept + half + _t(half) + by_input.covariance
        return Gaussian(by.mean * kept + by_input.mean, by_covariance), by_parameters

    return Gaussian(mean, covariance), pull


def match_moments(posterior: Posterior, mean: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """From (n, inputs) means and (n, inputs, inputs) covariances, which may be singular: the (n, outputs) means,
    the (n, outputs, outputs) covariances with both variances in them, and the (n, inputs, outputs) cross terms.
    """
    output = through_process(posterior, Gaussian(mean, covariance))[0]
    return output.mean, output.covariance, covariance @ output.slope


def propagate_moments(posterior: Posterior, start: Array, actions: Array) -> tuple[Array, Array]:
    """Roll (steps, n, action) actions out from a known (state,), where the process maps [state, action] to the
    state's change. Returns (steps, n, state) means and (steps, n, state, state) covariances.
    """
    state, count = slice(len(start)), actions.shape[1]
    means, covariances = [np.tile(start, (count, 1))], [np.zeros((count, *posterior.transform.shape))]
    for action in actions:
        joint = Gaussian(np.hstack([means[-1], action]), covariances[-1])
        joint = through_update(joint, through_process(posterior, joint), state, add=True)[0]
        means.append(joint.mean[:, state])
        covariances.append(joint.covariance)
    return np.array(means[1:]), np.array(covariances[1:])[..., state, state]
