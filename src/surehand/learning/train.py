"""Trains a PETS-style probabilistic ensemble in torch, on what the physics prior leaves unexplained."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from surehand.learning.episodes import Episode
from surehand.learning.transitions import residuals
from surehand.messages import Array
from surehand.models.ensemble import MEMBERS, Networks
from surehand.robot.arm import Arm

HIDDEN = (32, 32)
BATCH, STEPS, LEARNING_RATE = 256, 6000, 4e-3
LOG_VARIANCE_RANGE = (-8.0, 3.0)  # of outputs scaled to unit variance


class Ensemble(nn.Module):
    """Swish networks that each give a mean and a bounded log variance."""

    def __init__(
        self,
        sizes: Sequence[int],
        members: int,
        random: torch.Generator,
        log_variances: tuple[float, float] = LOG_VARIANCE_RANGE,
    ) -> None:
        super().__init__()
        self.log_variances = log_variances
        self.weights = nn.ParameterList(
            torch.randn(members, inputs, outputs, generator=random) / (2 * inputs**0.5)
            for inputs, outputs in pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(members, 1, outputs) for outputs in sizes[1:])

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """From (members, batch, inputs) to a mean and a log variance, each (members, batch, outputs)."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = torch.baddbmm(bias, functional.silu(inputs) if layer else inputs, weight)
        mean, raw = inputs.chunk(2, dim=-1)
        low, high = self.log_variances
        return mean, low + functional.softplus(high - functional.softplus(high - raw) - low)

    def export(self, centre: Array, whitening: Array, scale: Array) -> Networks:
        """The same function of raw inputs x, where this one takes (x − centre) @ whitening and gives y / scale."""
        weights = [weight.detach().double().numpy() for weight in self.weights]
        biases = [bias.detach().double().numpy()[:, 0] for bias in self.biases]
        weights[0] = whitening @ weights[0]
        biases[0] = biases[0] - centre @ weights[0]
        gain = np.r_[scale, np.ones_like(scale)]
        weights[-1], biases[-1] = weights[-1] * gain, biases[-1] * gain + np.r_[np.zeros_like(scale), 2 * np.log(scale)]
        return Networks(list(zip(weights, biases, strict=True)), np.outer(np.exp(self.log_variances), scale**2))


def train(arm: Arm, episodes: Sequence[Episode], seed: int, steps: int = STEPS) -> Networks:
    return fit_networks(list(residuals(arm, episodes)), seed, steps)


def whitened(inputs: Array) -> tuple[Array, Array]:
    """The centre, and a matrix that decorrelates: the inputs nearly repeat each other, and their differences matter."""
    variances, axes = np.linalg.eigh(np.cov(inputs.T))
    return inputs.mean(axis=0), axes / np.sqrt(np.maximum(variances, 0) + 1e-4)


def standardised(inputs: Array) -> tuple[Array, Array]:
    """The centre, and a diagonal matrix to unit variance. It leaves out any input that has never varied."""
    deviation = inputs.std(axis=0)
    varies = deviation > 1e-9 * (1 + np.abs(inputs).max(axis=0))
    return inputs.mean(axis=0), np.diag(varies / np.where(varies, deviation, 1))


def fit_networks(
    data: Sequence[tuple[Array, Array]],
    seed: int,
    steps: int,
    whiten: Callable[[Array], tuple[Array, Array]] = whitened,
    log_variances: tuple[float, float] = LOG_VARIANCE_RANGE,
    ensemble: Ensemble | None = None,
    batch: int = BATCH,
    learning_rate: float = LEARNING_RATE,
) -> Networks:
    """Each member fits its own bootstrap of the (inputs, targets) pairs, by Gaussian likelihood.

    An `ensemble` that is given goes on from its present weights, and is changed.
    """
    inputs, targets = (np.vstack(part) for part in zip(*data, strict=True))
    (centre, whitening), scale = whiten(inputs), targets.std(axis=0) + 1e-9
    x, y = torch.tensor((inputs - centre) @ whitening).float(), torch.tensor(targets / scale).float()
    ensemble = ensemble or Ensemble(
        (x.shape[1], *HIDDEN, 2 * y.shape[1]), MEMBERS, torch.Generator().manual_seed(seed), log_variances
    )

    random, starts = np.random.default_rng(seed), np.cumsum([0, *(len(each) for each, _ in data)])
    resamples = [
        np.concatenate(
            [np.arange(starts[index], starts[index + 1]) for index in random.integers(len(data), size=len(data))]
        )
        for _ in range(len(ensemble.biases[0]))
    ]

    def loss() -> Tensor:
        rows = torch.from_numpy(np.array([each[random.integers(len(each), size=batch)] for each in resamples]))
        mean, log_variance = ensemble(x[rows])
        return ((mean - y[rows]).square() * torch.exp(-log_variance) + log_variance).mean()

    descend(ensemble, loss, steps, learning_rate, weight_decay=0.01)
    return ensemble.export(centre, whitening, scale)


def descend(
    module: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    learning_rate: float,
    weight_decay: float,
    greatest_norm: float | None = None,
) -> None:
    """AdamW over one cycle of the learning rate. `loss` draws its own batch, and `greatest_norm` clips the gradient."""
    optimizer = torch.optim.AdamW(module.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=steps)
    for _ in trange(steps, desc="training", disable=None, leave=False, delay=1):
        optimizer.zero_grad()
        loss().backward()
        if greatest_norm:
            nn.utils.clip_grad_norm_(module.parameters(), greatest_norm)
        optimizer.step()
        schedule.step()
