"""Expected free energy: minus the sum of pragmatic value and information gain, all in nats. A search minimises it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surehand.kernels.lanes import WIDTH, Floats, padded
from surehand.kernels.rollout import Dynamics, rollout
from surehand.messages import Array


def expected_free_energy(cost: Array, sharpness: float, information: Array) -> Array:
    """Of each plan, up to a constant, from its expected cost and its information gain.

    The preference for an outcome is proportional to exp(−sharpness × cost). A sharpness of zero leaves Bayesian
    experimental design, and no information leaves expected utility.
    """
    return sharpness * cost - information


def information_gain(sensitivity: Array) -> Array:
    """What observations tell of k standard normal unknowns, where (..., k, observations) is how far each unknown
    moves each observation, in standard deviations of that observation's noise."""
    narrow = sensitivity if sensitivity.shape[-2] <= sensitivity.shape[-1] else sensitivity.swapaxes(-1, -2)
    gram = narrow @ narrow.swapaxes(-1, -2)  # either product has the same determinant
    with np.errstate(invalid="ignore"):  # a NaN ranks last
        return 0.5 * np.linalg.slogdet(np.eye(gram.shape[-1]) + gram)[1]


def salience(regressors: Array, covariance: Array) -> Array:
    """Information gain about a hidden state with a (k, k) covariance, which is observed through
    (samples, observations, k) regressors, in standard deviations of the noise."""
    variances, axes = np.linalg.eigh(covariance)
    return information_gain((regressors @ (axes * np.sqrt(np.maximum(variances, 0)))).swapaxes(1, 2))


@dataclass(frozen=True)
class Doubt:
    """What a model does not know of each step of each plan."""

    deviations: Array  # (samples, outputs, members, steps): of each member's prediction from their mean
    noise: Array  # (samples, outputs, steps): the aleatoric variance

    @classmethod
    def along(
        cls, dynamics: Dynamics, members: int, states: Floats, actions: Floats, roll: Callable[..., None] = rollout
    ) -> "Doubt":
        """At (steps, state, samples) states, under the (steps, action, samples) actions that are taken from them."""
        (steps, size, samples), outputs = states.shape, dynamics.variance_range.shape[1]
        if samples != padded(samples):  # the kernel checks no bounds
            raise ValueError(f"the number of samples must be a multiple of {WIDTH}")
        start, batch = (
            np.ascontiguousarray(each.swapaxes(0, 1), np.float32).reshape(-1, steps * samples)
            for each in (states, actions)
        )
        after, noise = (np.empty((members, 1, rows, steps * samples), np.float32) for rows in (size, outputs))
        particles, still = np.arange(members)[:, None] + np.arange(2), np.zeros((members, 1, outputs), np.float32)
        roll(dynamics, start, batch[None], particles, still, after, noise)
        means, noise = (each[:, 0, :outputs].reshape(members, outputs, steps, samples) for each in (after, noise))
        means = np.ascontiguousarray(means.transpose(3, 1, 0, 2), float)
        return cls(means - means.mean(axis=2, keepdims=True), noise.mean(axis=0).transpose(2, 0, 1).astype(float))

    @property
    def novelty(self) -> Array:
        """(samples,): information gain about the model. A plan that repeats itself learns the same thing once, and
        noise only drowns what there is to learn."""
        spread = np.sqrt(self.deviations.shape[2] * self.noise[:, :, None], dtype=self.deviations.dtype)
        return information_gain(self.deviations / spread).sum(axis=1)

    @property
    def epistemic(self) -> Array:
        """(samples, outputs, steps) variances."""
        return np.square(self.deviations).mean(axis=2)

    def bonus(self, weight: float) -> Array:
        """(samples,): VIME's reward, to compare with. It adds up each step's own gain, under a weight to be tuned."""
        return weight * 0.5 * np.log1p(self.epistemic / self.noise).sum(axis=(1, 2))
