"""Tunes a Gaussian process that is the whole dynamics, from as few as ten rows, quickly enough to do between steps.

Each output is a sparse line plus a squared-exponential part plus noise. The outputs share only the length scales.
`gaussian_process` fits another model: the residual of a given line, on thousands of rows, with learned points.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from surehand.learning.train import standardised
from surehand.messages import Array
from surehand.models.process import Posterior, condition, radial

MOST_TUNING_ROWS, ITERATIONS = 200, 40
# The Gaussian prior on each logarithm, as a median, a deviation and bounds, for data scaled to unit variance.
LENGTH = (2.5, 1.0, 0.2, 100.0)
SIGNAL = (0.3, 3.0, 1e-6, 100.0)
NOISE_RATIO = (3e-3, 3.0, 2e-5, 1e3)
SLOPE = (0.03, 4.0, 1e-8, 100.0)
JITTER = 1e-5  # or an output that is exactly a line would decide the length scales of all
NOTHING_NEW = 1e-5  # a row is no use as a point once the others leave only this share of its variance


@dataclass(frozen=True)
class Tuning:
    """A process's hyperparameters, in the data's own units."""

    centre: Array  # (inputs,)
    transform: Array  # (inputs, inputs): the inverse length scales, on the diagonal
    slope: Array  # (inputs, outputs), on the transformed inputs
    offset: Array  # (outputs,), as are the next two
    signal: Array
    noise: Array

    def posterior(self, inputs: Array, targets: Array, most_points: int) -> Posterior:
        """Given all of (n, inputs) and (n, outputs) data. It is exact unless it would need more points."""
        z = (inputs - self.centre) @ self.transform
        points, left = _spread_out(z, most_points), targets - z @ self.slope - self.offset
        weights, root, _ = condition(z, left, points, self.noise / self.signal)
        return Posterior(
            self.centre, self.transform, points, weights, root, self.slope, self.offset, self.signal, self.noise
        )


class Evidence:
    """The probability of (n, inputs) to (n, outputs) data, as a function of the hyperparameters' logarithms."""

    def __init__(self, inputs: Array, targets: Array) -> None:
        self._x, self._y = np.c_[inputs, np.ones(len(inputs))], targets
        self._gaps = np.square(inputs[:, None] - inputs).reshape(-1, inputs.shape[1])
        counts = [inputs.shape[1], targets.shape[1], targets.shape[1], targets.shape[1] * self._x.shape[1]]
        median, self._deviation, *bounds = np.repeat([LENGTH, SIGNAL, NOISE_RATIO, SLOPE], counts, axis=0).T
        self.start, self.bounds, self._ends = np.log(median), np.log(bounds).T, np.cumsum(counts[:-1])

    def split(self, logarithms: Array) -> tuple[Array, Array, Array, Array]:
        """The (inputs,) lengths, the (outputs,) signal and noise variances, and the lines' (outputs, inputs + 1)."""
        lengths, signal, ratio, slopes = np.split(np.exp(logarithms), self._ends)
        return lengths, signal, signal * ratio, slopes.reshape(len(signal), -1)

    def __call__(self, logarithms: Array) -> tuple[float, Array, Array]:
        """Minus the log of evidence times prior, its gradient, and the most probable (inputs + 1, outputs) line."""
        (lengths, signal, noise, slopes), x, count = self.split(logarithms), self._x, len(self._x)
        kernel = np.exp(self._gaps @ (-0.5 / lengths**2)).reshape(count, count)
        surprise = (logarithms - self.start) / self._deviation
        loss, by_kernel, by_outputs, line = surprise @ surprise, np.zeros_like(kernel), [], []
        for y, own_signal, own_noise, own_slopes in zip(self._y.T, signal, noise, slopes, strict=True):
            covariance = own_signal * kernel + (x * own_slopes) @ x.T + (own_noise + JITTER) * np.eye(count)
            factor = np.linalg.cholesky(covariance)
            inverse = lapack.dtrtri(factor, lower=True)[0]
            inverse = inverse.T @ inverse
            solved = inverse @ y
            loss += y @ solved + 2 * np.log(factor.diagonal()).sum()
            by_covariance = inverse - np.outer(solved, solved)
            by_signal, by_noise = own_signal * by_covariance * kernel, own_noise * by_covariance.trace()
            by_kernel += by_signal
            by_outputs.append(
                [by_signal.sum() + by_noise, by_noise, *(own_slopes * (by_covariance @ x * x).sum(axis=0))]
            )
            line.append(own_slopes * (solved @ x))
        table = np.array(by_outputs)
        gradient = np.r_[by_kernel.ravel() @ self._gaps / lengths**2, table[:, :2].T.ravel(), table[:, 2:].ravel()]
        return loss / 2, gradient / 2 + surprise / self._deviation, np.transpose(line)


def tune(inputs: Array, targets: Array, seed: int) -> Tuning:
    """The most probable hyperparameters for (n, inputs) to (n, outputs) data."""
    (centre, scaling), middle, scale = standardised(inputs), targets.mean(axis=0), targets.std(axis=0) + 1e-9
    rows = np.random.default_rng(seed).permutation(len(inputs))[:MOST_TUNING_ROWS]
    evidence = Evidence((inputs[rows] - centre) @ scaling, (targets[rows] - middle) / scale)
    best = minimize(
        lambda logarithms: evidence(logarithms)[:2],
        evidence.start,
        method="L-BFGS-B",
        jac=True,
        bounds=evidence.bounds,
        options={"maxiter": ITERATIONS},
    ).x
    (lengths, signal, noise, _), line = evidence.split(best), evidence(best)[2] * scale
    return Tuning(
        centre, scaling / lengths, line[:-1] * lengths[:, None], middle + line[-1], signal * scale**2, noise * scale**2
    )


def _spread_out(z: Array, most: int) -> Array:
    """Rows of z, each the one that those before it explain least: the pivots of a Cholesky factorisation."""
    unexplained, factor = np.ones(len(z)), np.zeros((most, len(z)))
    chosen: list[int] = []
    while len(chosen) < most and unexplained.max() > NOTHING_NEW:
        row = int(unexplained.argmax())
        new = radial(z[row, None], z)[0] - factor[:, row] @ factor
        factor[len(chosen)] = new / np.sqrt(unexplained[row])
        unexplained -= factor[len(chosen)] ** 2
        chosen.append(row)
    return z[chosen]
