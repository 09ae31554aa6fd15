"""Fits a model to a user's episodes: a linear residual first, then an ensemble or a process on what that leaves."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from surehand.errors import InputError
from surehand.learning.episodes import Episode
from surehand.learning.gaussian_process import fit_process
from surehand.learning.linear import fit_linear, whitened_in_turn
from surehand.learning.train import STEPS, fit_networks, residuals
from surehand.messages import Array
from surehand.models.ensemble import LEARNED_SIZE, Networks
from surehand.models.process import Posterior
from surehand.models.store import Kind
from surehand.robot.arm import Arm

LEAST_TRANSITIONS = 50
STRETCHES, CHECKING_STRETCHES = 20, 3  # of the data: what members resample, and what is kept to check them on
LEAST_STEPS, TRANSITIONS_A_STEP = 400, 2  # longer training on a minute of data only learns its noise
# No state may claim less noise than the line leaves. Overconfidence anywhere widens the bound everywhere.
LOG_VARIANCES = (0.0, 1.0)
CARRIER = 20.0  # swish is the identity around this value, to within float32


def transitions(arm: Arm, episodes: Sequence[Episode]) -> tuple[Array, Array]:
    """A model's inputs at each step, and the (n, 14) errors of the prior that it is to predict."""
    data = [residuals(arm, each) for each in episodes if any(b.tick == a.tick + 1 for a, b in pairwise(each))]
    if (count := sum(len(inputs) for inputs, _ in data)) < LEAST_TRANSITIONS:
        raise InputError(f"the data leaves {count} ticks to train on, and at least {LEAST_TRANSITIONS} are needed")
    return np.vstack([inputs for inputs, _ in data]), np.vstack([targets for _, targets in data])


def fit(arm: Arm, episodes: Sequence[Episode], kind: Kind | None) -> Networks | Posterior:
    """By default an ensemble, but on springs a process: there the members can drift apart and stall the arm."""
    (inputs, targets), seed = transitions(arm, episodes), arm.settings.seed
    if kind == "gp" or (kind is None and arm.settings.compliant):
        return fit_process(inputs, targets, fit_linear(inputs, targets), seed)
    return fit_ensemble(inputs, targets, seed)


def fit_ensemble(inputs: Array, targets: Array, seed: int) -> Networks:
    """An output on which the networks do worse than the line, on the last of the data, keeps only their variance."""
    weights, biases = fit_linear(inputs, targets)
    left = targets - inputs @ weights - biases
    stretches = list(zip(np.array_split(inputs, STRETCHES), np.array_split(left, STRETCHES), strict=True))
    steps = min(STEPS, max(LEAST_STEPS, len(inputs) // TRANSITIONS_A_STEP))
    networks = fit_networks(stretches[:-CHECKING_STRETCHES], seed, steps, whitened_in_turn, LOG_VARIANCES)
    unseen, wanted = (np.vstack(part) for part in zip(*stretches[-CHECKING_STRETCHES:], strict=True))
    helps = np.square(_mean(networks, unseen) - wanted).sum(axis=0) < np.square(wanted).sum(axis=0)
    for part in networks.layers[-1]:
        part[..., :LEARNED_SIZE] *= helps
    return _with_line(networks, weights, biases, targets.std(axis=0) + np.abs(targets.mean(axis=0)) + 1e-9)


def _mean(networks: Networks, values: Array) -> Array:
    for layer, (weight, bias) in enumerate(networks.layers):
        values = (values * (1 + np.tanh(values / 2)) / 2 if layer else values) @ weight + bias[:, None]
    return values.mean(axis=0)[:, :LEARNED_SIZE]


def _with_line(networks: Networks, weights: Array, biases: Array, scale: Array) -> Networks:
    """Carry a linear map through extra hidden units, so that every kernel runs it as part of the networks."""
    (first, first_bias), *middle, (last, last_bias) = networks.layers
    count = len(scale)

    def widened(array: Array, extra: Array, axis: int = -1) -> Array:
        return np.concatenate([array, np.broadcast_to(extra, (len(array), *extra.shape))], axis)

    layers = [(widened(first, weights / scale), widened(first_bias, biases / scale + CARRIER))]
    for weight, bias in middle:
        weight = np.pad(weight, ((0, 0), (0, count), (0, count)))
        weight[:, -count:, -count:] = np.eye(count)
        layers.append((weight, widened(bias, np.zeros(count))))
    readout = np.pad(np.diag(scale), ((0, 0), (0, count)))
    layers.append((widened(last, readout, axis=1), last_bias - CARRIER * readout.sum(axis=0)))
    return Networks(layers, networks.variance_range)
