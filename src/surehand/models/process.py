"""A Gaussian process's posterior, exact or sparse, as plain arrays and packed for the fused rollout."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from surehand.kernels.actuator import Actuator
from surehand.kernels.networks import MAX_UNITS, TILE, WIDEST_TILE
from surehand.kernels.rollout import Dynamics
from surehand.messages import Array
from surehand.models.ensemble import Networks, pack

PARTICLES = 5
JITTER = 1e-5  # keeps the weights small enough for the kernel's float32


def radial(a: Array, b: Array) -> Array:
    """The (n, m) squared-exponential kernel between (n, inputs) and (m, inputs) points, in length scales."""
    return np.exp(-0.5 * cdist(a, b, "sqeuclidean"))


@dataclass(frozen=True)
class Posterior:
    """With z = (x − centre) @ transform and kᵢ = exp(−|z − pointsᵢ|² / 2), which all outputs share:

    the mean is z @ slope + offset + k @ weights, the epistemic variance is signal × (1 − |root @ k|²), and the
    aleatoric one is `noise`.
    """

    centre: Array  # (inputs,)
    transform: Array  # (inputs, inputs)
    points: Array  # (m, inputs): the data itself, or the inducing points
    weights: Array  # (m, outputs)
    root: Array  # (m, m)
    slope: Array  # (inputs, outputs)
    offset: Array  # (outputs,), as are the next two
    signal: Array
    noise: Array

    def __post_init__(self) -> None:
        (m, inputs), outputs = self.points.shape, len(self.offset)
        shapes = [(inputs,), (inputs, inputs), (m, inputs), (m, outputs), (m, m), (inputs, outputs), *[(outputs,)] * 3]
        if shapes != [getattr(self, field.name).shape for field in fields(self)]:
            raise ValueError("its arrays do not fit together")

    @cached_property
    def precision(self) -> Array:
        """(m, m): the known share of the signal's variance is k @ precision @ k."""
        return self.root.T @ self.root

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The (n, outputs) mean and epistemic variance at (n, inputs) points."""
        z = (inputs - self.centre) @ self.transform
        k = radial(z, self.points)
        unknown = np.maximum(1 - np.square(k @ self.root.T).sum(axis=1, keepdims=True), 0)
        return z @ self.slope + self.offset + k @ self.weights, unknown * self.signal


def condition(z: Array, targets: Array, points: Array, noise_ratio: float | Array) -> tuple[Array, Array, Array]:
    """A `Posterior`'s weights and root given all the data, and its mean there. Exact if the points are the data.

    Each output may have its own ratio of noise to signal variance. The root is then that of the least.
    """
    among, across = radial(points, points), radial(points, z)
    identity = np.eye(len(points))
    inverse = solve_triangular(np.linalg.cholesky(among + JITTER * identity), identity, lower=True)
    features = inverse @ across
    evidence, axes = np.linalg.eigh(features @ features.T)
    evidence = np.maximum(evidence, 0)
    weights = inverse.T @ axes @ (axes.T @ features @ targets / (evidence[:, None] + noise_ratio))
    root = np.sqrt(evidence / (evidence + np.min(noise_ratio)))[:, None] * (axes.T @ inverse)
    return weights, root, across.T @ weights


def leanings(particles: int, outputs: int) -> Array:
    """(particles, outputs) epistemic standard deviations by which each particle leans, for a whole rollout.

    A wrong belief is wrong again at the next step, so they are fixed. Their mean is 0 and their variance 1.
    """
    draws = np.random.default_rng(0).standard_normal((particles, outputs))
    return (draws - draws.mean(axis=0)) / draws.std(axis=0)


def pack_posterior(posterior: Posterior, actuator: Actuator | None, particles: int = PARTICLES) -> Dynamics:
    """For the kernel, as three dense layers: x to z, z to the kernel's exponents, and [k, z] to [mean, root @ k]."""
    (m, inputs), outputs = posterior.points.shape, len(posterior.offset)
    if m + max(inputs, 2 * outputs) + 2 * WIDEST_TILE > MAX_UNITS:
        raise ValueError(f"{m} points are too many for the real-time path; fit a sparse process")
    readout = np.zeros((m + -m % TILE + inputs + -inputs % TILE, outputs + m))
    readout[:m] = np.hstack([posterior.weights, posterior.root.T])
    readout[m + -m % TILE :][:inputs, :outputs] = posterior.slope
    layers = [
        (posterior.transform, -posterior.centre @ posterior.transform),
        (np.pad(posterior.points.T, ((0, -inputs % TILE), (0, 0))), -0.5 * np.square(posterior.points).sum(axis=1)),
        (readout, np.r_[posterior.offset, np.zeros(m)]),
    ]
    variances = np.array([posterior.noise, posterior.noise])
    packed = [pack(Networks([(weight[None], bias[None])], variances), actuator) for weight, bias in layers]
    return packed[0]._replace(
        weights=np.tile(np.hstack([each.weights for each in packed]), (particles, 1)),
        sizes=np.array([inputs, *(each.sizes[1] for each in packed)]),
        leanings=(leanings(particles, outputs) * np.sqrt(posterior.signal)).astype(np.float32),
    )
