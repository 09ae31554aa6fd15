"""An exact Gaussian belief about what the arm's prior misses, as weights on its features."""

from dataclasses import asdict, dataclass

import numpy as np

from surehand.kernels.lanes import Floats
from surehand.messages import JOINTS, Array
from surehand.models.basis import Basis, Features
from surehand.planning.free_energy import Doubt

ERROR_TIME = 0.08  # s for which what the features miss stays alike, so that those steps count as one


def design(values: Array, centre: Array, spread: Array) -> Array:
    """The rows of a regression: (n, features) values centred and scaled, and then a one."""
    return np.c_[(values - centre) / spread, np.ones(len(values))]


@dataclass
class Belief:
    """One torque moves both a joint's position and its velocity, so the two share a covariance, up to `scale`."""

    features: Features
    centre: Array  # (features,), as is the next
    spread: Array
    mean: Array  # (7, columns, 2): the weights of each joint's position and velocity on the `design`
    root: Array  # (7, columns, columns): times its transpose, their covariance in units of `scale`
    scale: Array  # (7, 2): a typical step's error
    noise: Array  # (7, columns): the weights of the log variance, in the same units
    noise_range: Array  # (7, 2): the least and the greatest log variance

    def _seen_from(self, inputs: Array) -> tuple[Floats, Array]:
        """At (n, inputs): how far each unknown moves each joint, (7, n, columns), and the (7, n) noise variances."""
        rows = design(self.features(inputs), self.centre, self.spread)
        logs = (self.noise @ rows.T).clip(*self.noise_range.T[..., None])
        return rows.astype(np.float32) @ self.root.astype(np.float32), np.exp(logs)

    def doubt(self, inputs: Array) -> Doubt:
        """Of the positions along plans, from (samples, steps, inputs) that are at least ERROR_TIME apart."""
        (samples, steps, size), scale = inputs.shape, self.scale[:, :1]
        moves, noise = self._seen_from(inputs.reshape(-1, size))
        moves *= (scale[..., None] * np.sqrt(moves.shape[2])).astype(np.float32)  # each unknown stands for a member
        deviations = moves.reshape(JOINTS, samples, steps, -1).transpose(1, 0, 3, 2)
        return Doubt(deviations, (noise * scale**2).reshape(JOINTS, samples, steps).swapaxes(0, 1))

    def visit(self, inputs: Array) -> None:
        """Narrow the covariance by one step at (inputs,), whose outcome it need not know: Potter's update."""
        moves, noise = self._seen_from(inputs[None])
        seen = moves / np.sqrt(noise)[..., None]
        total = 1 + np.square(seen).sum(axis=2, keepdims=True)
        self.root -= (self.root @ seen.swapaxes(1, 2)) * (seen / (total + np.sqrt(total)))

    def basis(self, members: int, seed: int = 0) -> Basis:
        """Draws from the belief, whose mean is its own."""
        draws = np.random.default_rng(seed).standard_normal((*self.mean.shape[:2], members))
        draws = (draws - draws.mean(axis=2, keepdims=True)) * np.sqrt(members / max(members - 1, 1))
        means = self.mean[..., None] + (self.root @ draws)[:, :, None] * self.scale[:, None, :, None]
        logs = np.zeros_like(means) + self.noise[..., None, None]
        logs[:, -1] += 2 * np.log(self.scale)[..., None]
        readouts = np.concatenate([means, logs], axis=2).transpose(3, 1, 2, 0).reshape(members, -1, 4 * JOINTS)
        weights = readouts[:, :-1] / self.spread[:, None]
        return Basis(
            **asdict(self.features),
            readouts=weights,
            offsets=readouts[:, -1] - self.centre @ weights,
            variance_range=(np.exp(self.noise_range.T[:, None]) * self.scale.T**2).reshape(2, -1),
        )
