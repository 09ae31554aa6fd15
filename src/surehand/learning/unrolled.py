"""Fits the arm's ensemble to whole stretches of motion, feeding each member's errors back as a rollout does.

Trained on single steps, members drift apart over a forecast, and their variance says little about its error.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from surehand.learning.episodes import Episode
from surehand.learning.linear import fit_linear, whitened_in_turn, with_line
from surehand.learning.train import Ensemble, descend
from surehand.learning.transitions import runs, transitions
from surehand.messages import JOINTS, Array
from surehand.models.ensemble import LEARNED_SIZE, MEMBERS, Networks, WorldModel, prior_step
from surehand.robot.arm import Arm

HORIZON = 0.5  # s
STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 600, 48, 0.02, 0.03
TRANSITIONS_A_STEP = 2  # longer training on little data only learns its noise
CHECKING_SHARE, LEAST_CHECKING_TIME = 0.1, 1.0  # of the data, kept to check the networks on; on fewer s, luck decides
# Friction is a sharp function of one joint's own motion. Units that see nothing else learn it from seconds of data.
OWN_UNITS, SHARED_UNITS, POSE_UNITS = 6, 12, 4
OWN_GAIN, SHARED_GAIN = 4.0, 0.5  # of their first weights: sharp, and smooth
LINE_RATE = 0.15  # how fast a member's line moves, beside its network
# Of what the line leaves. In a forecast, overconfidence anywhere widens the bound everywhere.
LOG_VARIANCES = (0.0, 6.0)
STRAYS, REACH, RESTRAINT = (3.0, 300.0), 5.0, 0.1  # the first two in what the line leaves of a step
PARTS = NOTHING, LINE_ALONE, EVERYTHING = (0, 0), (1, 0), (1, 1)
SHARED, POSE = -1, -2  # groups of units, beside each joint's own

Parts = tuple[int, int]  # whether the line, and the networks, are added to the prior
Rows = NDArray[np.intp]  # of the transitions


def fit_ensemble(arm: Arm, episodes: Sequence[Episode]) -> Networks:
    """It keeps the line and the networks only as far as they help on the last of the data."""
    unrolled = _Unrolled(arm, episodes)
    training, checking = np.split(np.arange(unrolled.size), [round((1 - CHECKING_SHARE) * unrolled.size)])
    unrolled.fit(training, min(STEPS, unrolled.size // TRANSITIONS_A_STEP))
    checkable = len(checking) >= arm.settings.ticks(LEAST_CHECKING_TIME)
    return unrolled.export(unrolled.best_parts(checking) if checkable else LINE_ALONE)


def _prior_flow(arm: Arm) -> Array:
    """(14, 14): how the prior carries an error in position and velocity over a tick. It is linear in them."""
    prior, nudge = WorldModel.prior(arm), 0.01
    states = nudge * np.eye(LEARNED_SIZE, prior.state_size)
    return prior_step(prior.dynamics, states, np.zeros((LEARNED_SIZE, JOINTS)))[0][:, :LEARNED_SIZE] / nudge


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def _masks(inputs: int) -> tuple[list[np.ndarray], Array]:
    """Which weights of each layer exist, and the size of the first layer's for each unit."""
    units = np.r_[np.repeat(np.arange(JOINTS), OWN_UNITS), np.full(SHARED_UNITS, SHARED), np.full(POSE_UNITS, POSE)]
    sources = np.r_[np.full(JOINTS, POSE), np.arange(inputs - JOINTS) % JOINTS]
    later = [
        (units[:, None] == after) | ((units[:, None] < 0) & (after != POSE))
        for after in (units, np.arange(2 * LEARNED_SIZE) % JOINTS)
    ]
    return [(sources[:, None] == units) | (units == SHARED), *later], np.where(units < 0, SHARED_GAIN, OWN_GAIN)


class _Unrolled(nn.Module):
    """An ensemble and its data. Errors are in units of what the line leaves of one step."""

    def __init__(self, arm: Arm, episodes: Sequence[Episode]) -> None:
        super().__init__()
        inputs, targets = transitions(arm, episodes)
        self.size, self._random = len(inputs), np.random.default_rng(arm.settings.seed)
        (slope, offset), width = fit_linear(inputs, targets), inputs.shape[1]
        self._scale = scale = (targets - inputs @ slope - offset).std(axis=0) + 1e-9
        self._reach = targets.std(axis=0) + np.abs(targets.mean(axis=0)) + 1e-9
        self._centre, self._whitening = whitened_in_turn(inputs, JOINTS)
        self._slope = _tensor(np.linalg.solve(self._whitening, slope) / scale)
        self._offset = _tensor((offset + self._centre @ slope) / scale)
        self._inputs, self._targets = _tensor((inputs - self._centre) @ self._whitening), _tensor(targets / scale)
        self._flow = _tensor(_prior_flow(arm) * scale[:, None] / scale)
        self._feedback = _tensor(scale[:, None] * self._whitening[:LEARNED_SIZE])
        self._runs, self._ticks = runs(episodes), np.arange(arm.settings.ticks(HORIZON))[:, None, None]

        (masks, gains), seeded = _masks(width), torch.Generator().manual_seed(arm.settings.seed)
        self.ensemble = Ensemble([width, *(mask.shape[1] for mask in masks)], MEMBERS, seeded, LOG_VARIANCES)
        self.slopes = nn.Parameter(torch.zeros(MEMBERS, width, LEARNED_SIZE))
        for weight, mask, gain in zip(self.ensemble.weights, masks, (gains, 1.0, 0.1), strict=True):
            weight.data *= _tensor(gain * mask * np.sqrt(len(mask) / mask.sum(axis=0)))
            weight.register_hook(_tensor(mask).mul)

    def forward(self, starts: Rows, parts: Parts = EVERYTHING) -> tuple[Tensor, Tensor, Tensor]:
        """From (members, n) first rows, with one of PARTS: the (ticks, members, n, 14) errors, each step's
        variance, and whether the data goes on that long, (ticks, members, n, 1)."""
        rows, (line, learned) = torch.from_numpy(starts + np.minimum(self._ticks, self._runs[starts] - 1)), parts
        slopes = line * self._slope + learned * LINE_RATE * self.slopes
        error, errors, log_variances = torch.zeros(*starts.shape, LEARNED_SIZE), [], []
        for inputs, targets in zip(self._inputs[rows], self._targets[rows] - line * self._offset, strict=True):
            believed = inputs + error @ self._feedback
            mean, log_variance = self.ensemble(believed)
            error = error @ self._flow + torch.baddbmm(mean, believed, slopes, beta=learned) - targets
            errors.append(error)
            log_variances.append(log_variance)
        recorded = _tensor(self._ticks < self._runs[starts])[..., None]
        return torch.stack(errors) * recorded, torch.stack(log_variances).exp(), recorded

    def loss(self, starts: Rows) -> Tensor:
        """Every step and output counts alike. The variances are fitted as a forecast uses them, summed over steps."""
        errors, variances, recorded = self(starts)
        squares, summed = errors.square(), variances.cumsum(0)
        typical = squares.detach().mean((1, 2), keepdim=True) + 1e-6
        return (squares / typical + (squares.detach() / summed + summed.log()) * recorded).mean()

    def _overreach(self, rows: Rows) -> Tensor:
        """How far the networks' outputs grow for states far from the data. Sharp units have steep slopes there,
        on which a rollout's error would feed itself."""
        sizes = np.exp(self._random.uniform(math.log(STRAYS[0]), math.log(STRAYS[1]), (*rows.shape, 1)))
        strays = _tensor(sizes * self._random.standard_normal((*rows.shape, LEARNED_SIZE)))
        mean = self.ensemble(self._inputs[rows] + strays @ self._feedback)[0]
        return (mean.abs() - REACH).relu().log1p().mean()

    def fit(self, starts: Rows, steps: int) -> None:
        def batch_loss() -> Tensor:
            rows = self._random.choice(starts, (MEMBERS, BATCH))
            return self.loss(rows) + RESTRAINT * self._overreach(rows)

        descend(self, batch_loss, steps, LEARNING_RATE, WEIGHT_DECAY, greatest_norm=1.0)

    @torch.no_grad()
    def best_parts(self, rows: Rows) -> Parts:
        """Those of PARTS with which the members' mean predicts positions best. Joints were trained together, so
        they cannot choose apart."""

        def miss(parts: Parts) -> float:
            errors = self(np.tile(rows, (MEMBERS, 1)), parts)[0].mean(1) * _tensor(self._scale)
            return float(errors[..., :JOINTS].square().sum().nan_to_num(math.inf))

        return min(PARTS, key=miss)

    def export(self, parts: Parts) -> Networks:
        networks, (line, learned) = self.ensemble.export(self._centre, self._whitening, self._scale), parts
        for array in networks.layers[-1]:
            array[..., :LEARNED_SIZE] *= learned
        slopes = line * self._slope.numpy() + learned * LINE_RATE * self.slopes.detach().numpy()
        slopes = self._whitening @ slopes * self._scale
        return with_line(
            networks, slopes, line * self._offset.numpy() * self._scale - self._centre @ slopes, self._reach
        )
