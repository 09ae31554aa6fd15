"""Bayesian linear regression on the arm's features, with a noise that depends on the state."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from surehand.learning.belief import ERROR_TIME, Belief, design
from surehand.learning.episodes import Episode
from surehand.learning.features import Groups, arm_features
from surehand.learning.linear import ridge
from surehand.learning.transitions import transitions
from surehand.messages import JOINTS, Array
from surehand.models.ensemble import WorldModel, prior_step
from surehand.robot.arm import Arm

MOST_STEPS = 20_000  # more are thinned evenly
ROUNDS, NOISE_ROUNDS = 6, 2  # of fitting the groups' sizes, and in how many of the last ones the noise is fitted too
NOISE_PENALTY, NOISE_FLOOR = 0.05, 0.1  # the second is of the mean square, and keeps a logarithm in check


def fit_belief(arm: Arm, episodes: Sequence[Episode], least_doubt: float = 1e-4) -> Belief:
    """No weight's prior deviation falls below `least_doubt`, in typical errors for each deviation of its feature."""
    inputs, targets = transitions(arm, episodes)
    stride = math.ceil(len(inputs) / MOST_STEPS)
    inputs, targets, repeats = inputs[::stride], targets[::stride], max(arm.settings.ticks(ERROR_TIME) / stride, 1)
    # To the prior, a command of the velocity that the ramp reached is nearly the command that was given.
    expected = prior_step(WorldModel.prior(arm).dynamics, inputs[:, :-JOINTS], inputs[:, -JOINTS:])[0]
    features, groups = arm_features(inputs, expected[:, JOINTS : 2 * JOINTS] + targets[:, JOINTS:])
    values = features(inputs)
    centre, spread = values.mean(axis=0), np.sqrt(np.bincount(groups, values.var(axis=0)) / np.bincount(groups)) + 1e-5
    rows, noisy = design(values, centre, spread[groups]), np.r_[: len(features.biases), -1]
    joints = [
        _regress(rows, np.r_[groups, len(spread)], noisy, targets[:, joint::JOINTS], repeats, least_doubt)
        for joint in range(JOINTS)
    ]
    return Belief(features, centre, spread[groups], *map(np.array, zip(*joints, strict=True)))


def _regress(
    rows: Array, groups: Groups, noisy: Groups, targets: Array, repeats: float, least_doubt: float
) -> tuple[Array, ...]:
    """One joint's part of a `Belief`, from `mean` on. Its noise depends on the `noisy` columns.

    Each group's prior precision is the one that makes the data likeliest, by MacKay's fixed point.
    """
    scale = 0.1 * np.sqrt(np.mean(targets**2, axis=0)) + 1e-9
    prior, noise = np.ones(len(groups)), np.zeros(len(groups))
    gram, moments = rows.T @ rows, rows.T @ targets
    for left in range(ROUNDS - 1, -1, -1):
        factor = np.linalg.cholesky(gram / repeats + np.diag(prior))
        root = solve_triangular(factor, np.eye(len(factor)), lower=True).T
        mean = root @ (root.T @ moments) / repeats
        if not left:
            break
        determined, squares = 1 - prior * np.square(root).sum(axis=1), np.square(targets - rows @ mean)
        scale = np.sqrt(squares.mean(axis=0) / max(1 - determined.sum() / len(rows), 0.1)) + 1e-9
        sizes = np.bincount(groups, np.square(mean / scale).mean(axis=1))
        prior = np.minimum((np.bincount(groups, determined) + 1e-6) / (sizes + 1e-6), least_doubt**-2)[groups]
        if left <= NOISE_ROUNDS:
            noise[noisy] = _log_variance(rows[:, noisy], (squares / scale**2).mean(axis=1))
            weighted = rows * np.exp(-rows @ noise)[:, None]
            gram, moments = weighted.T @ rows, weighted.T @ targets
    return mean, root, scale, noise, np.quantile(rows @ noise, [0, 1])


def _log_variance(rows: Array, squares: Array) -> Array:
    """The weights for which exp(rows @ weights) matches squared errors whose mean is about 1. The last column is 1."""
    weights = ridge(rows, np.log(squares + NOISE_FLOOR), NOISE_PENALTY)
    weights[-1] += np.log(np.mean((squares + 1e-3) * np.exp(-rows @ weights)))
    return weights
