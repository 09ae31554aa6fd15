"""PILCO's moment matching: the exact mean and covariance of a Gaussian process's output under a Gaussian input."""

import numpy as np

from surehand.messages import Array
from surehand.models.process import Posterior


def match_moments(posterior: Posterior, mean: Array, covariance: Array) -> tuple[Array, Array, Array]:
    """From (n, inputs) means and (n, inputs, inputs) covariances, which may be singular: the (n, outputs) means,
    the (n, outputs, outputs) covariances with both variances in them, and the (n, inputs, outputs) cross terms.
    """
    transform, weights, slope = posterior.transform, posterior.weights, posterior.slope
    z, spread, identity = (
        (mean - posterior.centre) @ transform,
        transform.T @ covariance @ transform,
        np.eye(len(slope)),
    )
    offsets = posterior.points - z[:, None]

    # E[k], and the expected gradient of k @ weights, which by Stein's lemma gives its covariance with the input.
    pulled = offsets @ np.linalg.inv(identity + spread)
    first = np.exp(-0.5 * (pulled * offsets).sum(axis=2)) / np.sqrt(np.linalg.det(identity + spread))[:, None]
    radial, gradient = first @ weights, (pulled * first[..., None]).swapaxes(1, 2) @ weights

    # E[k kᵀ]
    paired = offsets @ np.linalg.solve(identity + 2 * spread, spread) @ offsets.swapaxes(1, 2)
    own = 0.5 * (np.diagonal(paired, axis1=1, axis2=2) - np.square(offsets).sum(axis=2))
    second = np.exp(paired + own[:, :, None] + own[:, None, :])
    second /= np.sqrt(np.linalg.det(identity + 2 * spread))[:, None, None]

    unknown = np.maximum(1 - np.tensordot(second, posterior.root.T @ posterior.root), 0)
    mixed = slope.T @ spread @ gradient
    output = weights.T @ second @ weights - radial[:, :, None] * radial[:, None, :]
    output += slope.T @ spread @ slope + mixed + mixed.swapaxes(1, 2)
    output += (unknown[:, None] * posterior.signal + posterior.noise)[:, None] * np.eye(len(posterior.noise))
    return z @ slope + posterior.offset + radial, output, covariance @ transform @ (slope + gradient)


def propagate_moments(posterior: Posterior, start: Array, actions: Array) -> tuple[Array, Array]:
    """Roll (steps, n, action) actions out from a known (state,), where the process maps [state, action] to the
    state's change. Returns (steps, n, state) means and (steps, n, state, state) covariances.
    """
    size, count = len(start), actions.shape[1]
    mean, joint = np.tile(start, (count, 1)), np.zeros((count, *posterior.transform.shape))
    means, covariances = [], []
    for action in actions:
        change, covariance, cross = match_moments(posterior, np.hstack([mean, action]), joint)
        mean = mean + change
        joint[:, :size, :size] += covariance + cross[:, :size] + cross[:, :size].swapaxes(1, 2)
        means.append(mean)
        covariances.append(joint[:, :size, :size].copy())
    return np.array(means), np.array(covariances)
