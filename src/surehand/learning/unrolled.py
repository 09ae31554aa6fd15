"""Fits the arm's ensemble to whole stretches of motion, feeding each member's errors back as a rollout does.

Trained on single steps, members drift apart over a forecast, and their variance says little about its error.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import trange

from surehand.learning.episodes import Episode
from surehand.learning.linear import fit_linear, with_line
from surehand.learning.train import MEMBERS, Ensemble
from surehand.learning.transitions import runs, transitions
from surehand.messages import JOINTS, Array
from surehand.models.ensemble import LEARNED_SIZE, Networks, WorldModel, prior_step
from surehand.robot.arm import Arm

HORIZON, QUICK_HORIZON = 0.3, 0.04  # s
STEPS, QUICK_STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 600, 250, 48, 0.02, 0.03
CHECKING_SHARE = 0.1  # of the data, kept to check the networks on
# Friction is a sharp function of one joint's own motion. Units that see nothing else learn it from seconds of data.
OWN_UNITS, SHARED_UNITS, POSE_UNITS = 6, 12, 4
OWN_GAIN, SHARED_GAIN = 4.0, 0.5  # of their first weights: sharp, and smooth
LINE_RATE = 0.15  # how fast a member's line moves, beside its network
# Of what the line leaves. In a forecast, overconfidence anywhere widens the bound everywhere.
LOG_VARIANCES, QUICK_LOG_VARIANCES = (0.0, 6.0), (-6.0, 4.0)
SHARED, POSE = -1, -2  # groups of units, beside each joint's own

Rows = NDArray[np.intp]  # of the transitions


def fit_ensemble(arm: Arm, episodes: Sequence[Episode]) -> Networks:
    """A joint on which the networks do worse than the line, on the last of the data, keeps only their variance."""
    unrolled = _Unrolled(arm, episodes, HORIZON, LOG_VARIANCES)
    training, checking = np.split(np.arange(unrolled.size), [round((1 - CHECKING_SHARE) * unrolled.size)])
    unrolled.fit(training, STEPS, BATCH)
    return unrolled.export(unrolled.helps(checking))


def quick_ensemble(arm: Arm, episodes: Sequence[Episode]) -> Networks:
    """Good enough to tell where data is lacking, and never put in force."""
    unrolled = _Unrolled(arm, episodes, QUICK_HORIZON, QUICK_LOG_VARIANCES)
    unrolled.fit(np.arange(unrolled.size), QUICK_STEPS, 2 * BATCH)
    return unrolled.export(np.ones(JOINTS))


def _prior_flow(arm: Arm) -> Array:
    """(14, 14): how the prior carries an error in position and velocity over a tick. It is linear in them."""
    prior, nudge = WorldModel.prior(arm), 0.01
    states = nudge * np.eye(LEARNED_SIZE, prior.state_size)
    return prior_step(prior.dynamics, states, np.zeros((LEARNED_SIZE, JOINTS)))[0][:, :LEARNED_SIZE] / nudge


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


class _Unrolled(nn.Module):
    """An ensemble and its data. Errors are in units of what the line leaves of one step."""

    def __init__(
        self, arm: Arm, episodes: Sequence[Episode], horizon: float, log_variances: tuple[float, float]
    ) -> None:
        super().__init__()
        inputs, targets = transitions(arm, episodes)
        self.size, self._random = len(inputs), np.random.default_rng(arm.settings.seed)
        self._line, joint = fit_linear(inputs, targets), np.arange(inputs.shape[1]) % JOINTS
        left = targets - inputs @ self._line[0] - self._line[1]
        self._scale, self._reach = left.std(axis=0) + 1e-9, targets.std(axis=0) + np.abs(targets.mean(axis=0)) + 1e-9
        # Each input less what its own joint's earlier ones explain, so that a target becomes a lead.
        covariance = np.cov(inputs.T) * (joint[:, None] == joint) + 1e-5 * np.eye(len(joint))
        self._centre, self._whitening = inputs.mean(axis=0), np.linalg.inv(np.linalg.cholesky(covariance)).T
        self._inputs, self._targets = _tensor((inputs - self._centre) @ self._whitening), _tensor(left / self._scale)
        self._flow = _tensor((_prior_flow(arm) + self._line[0][:LEARNED_SIZE]) * self._scale[:, None] / self._scale)
        self._feedback = _tensor(self._scale[:, None] * self._whitening[:LEARNED_SIZE])
        self._runs, self._ticks = runs(episodes), np.arange(arm.settings.ticks(horizon))[:, None, None]

        units = np.r_[np.repeat(np.arange(JOINTS), OWN_UNITS), np.full(SHARED_UNITS, SHARED), np.full(POSE_UNITS, POSE)]
        moving = np.where(np.arange(len(joint)) < JOINTS, POSE, joint)  # a joint's own units do not see where it is
        masks = [(moving[:, None] == units) | (units == SHARED)] + [
            (units[:, None] == after) | (units[:, None] < 0) & (after != POSE)
            for after in (units, np.arange(2 * LEARNED_SIZE) % JOINTS)
        ]
        sizes, seeded = [len(joint), *(mask.shape[1] for mask in masks)], torch.Generator()
        self.ensemble = Ensemble(sizes, MEMBERS, seeded.manual_seed(arm.settings.seed), log_variances)
        self.slopes = nn.Parameter(torch.zeros(MEMBERS, len(joint), LEARNED_SIZE))
        for weight, mask, gain in zip(
            self.ensemble.weights, masks, (np.where(units < 0, SHARED_GAIN, OWN_GAIN), 1.0, 0.1), strict=True
        ):
            weight.data *= _tensor(gain * mask * np.sqrt(len(mask) / mask.sum(axis=0)))
            weight.register_hook(_tensor(mask).mul)

    def forward(self, starts: Rows, share: float = 1.0) -> tuple[Tensor, Tensor, Tensor]:
        """From (members, n) first rows: the (ticks, members, n, 14) errors with a `share` of the networks, each
        step's variance, and whether the data goes on that long, (ticks, members, n, 1)."""
        rows = torch.from_numpy(starts + np.minimum(self._ticks, self._runs[starts] - 1))
        error, errors, log_variances = torch.zeros(*starts.shape, LEARNED_SIZE), [], []
        for inputs, targets in zip(self._inputs[rows], self._targets[rows], strict=True):
            believed = inputs + error @ self._feedback
            mean, log_variance = self.ensemble(believed)
            error = error @ self._flow + share * torch.baddbmm(mean, believed, self.slopes, alpha=LINE_RATE) - targets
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

    def fit(self, starts: Rows, steps: int, batch: int) -> None:
        optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps)
        for _ in trange(steps, desc="training", disable=None, leave=False):
            optimizer.zero_grad()
            self.loss(self._random.choice(starts, (MEMBERS, batch))).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()
            schedule.step()

    @torch.no_grad()
    def helps(self, rows: Rows) -> Array:
        """(7,): whether the members' mean predicts each joint's position better than the line alone."""
        ours, line = (self(np.tile(rows, (MEMBERS, 1)), share)[0].mean(1).square().sum((0, 1)) for share in (1.0, 0.0))
        return (ours < line.nan_to_num(math.inf))[:JOINTS].numpy()

    def export(self, joints: Array) -> Networks:
        networks, kept = self.ensemble.export(self._centre, self._whitening, self._scale), np.tile(joints, 2)
        for part in networks.layers[-1]:
            part[..., :LEARNED_SIZE] *= kept
        slopes = self._whitening @ self.slopes.detach().double().numpy() * (LINE_RATE * self._scale * kept)
        return with_line(networks, self._line[0] + slopes, self._line[1] - self._centre @ slopes, self._reach)
