"""The linear part of a residual. It needs seconds of data, and stays sane beyond them."""

import numpy as np

from surehand.messages import JOINTS, Array
from surehand.models.ensemble import Networks

FOLDS = 4
PENALTY = 1e-6  # on inputs in rad and rad/s, for each row
LEAST_GAIN = 0.9  # a larger set of inputs must cut the held-out squared error to this share
CARRIER = 20.0  # swish is the identity around this value, to within float32


def fit_linear(inputs: Array, targets: Array) -> tuple[Array, Array]:
    """(inputs, outputs) weights and (outputs,) biases, from rows in time order.

    Each output takes no inputs, its own joint's motion, or everything, whichever predicts unseen stretches of
    time best. A short log covers too few poses to show how anything depends on them.
    """
    size = inputs.shape[1]
    rows, weights = np.c_[inputs, np.ones(len(inputs))], np.zeros((size + 1, targets.shape[1]))
    folds = np.array_split(np.arange(len(rows)), FOLDS)
    for output, target in enumerate(targets.T):
        least, own_motion = np.sum(target**2), np.arange(JOINTS + output % JOINTS, size, JOINTS)
        if size > 4 * JOINTS:  # a target means something only beside its position
            own_motion = np.r_[output % JOINTS, own_motion]
        for columns in (own_motion, np.arange(size + 1)):
            x = rows[:, columns]
            misses = [x[fold] @ ridge(np.delete(x, fold, 0), np.delete(target, fold)) - target[fold] for fold in folds]
            if (error := np.sum(np.concatenate(misses) ** 2)) < LEAST_GAIN * least:
                least, weights[columns, output] = error, ridge(x, target)
    return weights[:-1], weights[-1]


def ridge(x: Array, y: Array, penalty: float = PENALTY) -> Array:
    return np.linalg.solve(x.T @ x + penalty * len(x) * np.eye(x.shape[1]), x.T @ y).astype(float)


def whitened_in_turn(inputs: Array, joints: int = 1) -> tuple[Array, Array]:
    """The centre, and a matrix that gives each input less what its own joint's earlier ones explain, so that it keeps
    its meaning: a target becomes a lead. The inputs are blocks of a number for each joint."""
    joint = np.arange(inputs.shape[1]) % joints
    covariance = np.cov(inputs.T) * (joint[:, None] == joint) + 1e-4 / joints * np.eye(len(joint))
    return inputs.mean(axis=0), np.linalg.inv(np.linalg.cholesky(covariance)).T


def with_line(networks: Networks, weights: Array, biases: Array, scale: Array) -> Networks:
    """Carry each member's linear map through extra hidden units, so that every kernel runs it as part of the
    networks. `scale` is the (outputs,) size of what it gives."""
    (first, first_bias), *middle, (last, last_bias) = networks.layers
    count = len(scale)
    layers = [(np.dstack([first, weights / scale]), np.hstack([first_bias, biases / scale + CARRIER]))]
    for weight, bias in middle:
        weight = np.pad(weight, ((0, 0), (0, count), (0, count)))
        weight[:, -count:, -count:] = np.eye(count)
        layers.append((weight, np.pad(bias, ((0, 0), (0, count)))))
    readout = np.pad(np.diag(scale), ((0, 0), (0, count)))
    layers.append((np.hstack([last, np.tile(readout, (len(last), 1, 1))]), last_bias - CARRIER * readout.sum(axis=0)))
    return Networks(layers, networks.variance_range)
