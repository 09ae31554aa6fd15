"""What an agent minimises: a user's torch function, or PILCO's saturating cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from surehand.errors import InputError
from surehand.messages import Array

# From (..., state) states and the (..., action) actions that led to them, to the (...) cost of each step.
Cost = Callable[[Tensor, Tensor], Tensor]

HEADROOM = 0.1  # standard deviations by which a predicted reward may pass the best one seen
DIVERGED = 1e6  # beyond this a predicted state is the model's fault, and its cost is not the user's


class Saturating:
    """1 − exp(−d² / (2 width²)), where d is the distance of `measure` @ state from `target`.

    `measure` is (len(target), state). Without it, the target is for the state's first numbers.
    """

    def __init__(self, target: Any, width: float, measure: Any = None) -> None:
        self._target = torch.as_tensor(target, dtype=torch.float64)
        self._measure = None if measure is None else torch.as_tensor(measure, dtype=torch.float64)
        if self._target.ndim != 1 or not self._target.isfinite().all() or not 0 < width < torch.inf:
            raise InputError(f"Saturating: expected a finite vector and a positive width, got {target} and {width}")
        self._width = width

    def widened(self, factor: float) -> "Saturating":
        return Saturating(self._target, factor * self._width, self._measure)

    def _scaled(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The measure, transposed, and the target, both in widths."""
        shape = len(self._target), states.shape[-1]
        measure = torch.eye(shape[1])[: shape[0]] if self._measure is None else self._measure
        if measure.shape != shape:
            raise InputError(f"Saturating: this target and state need a measure of {shape}, got {tuple(measure.shape)}")
        return measure.T.to(states) / self._width, self._target.to(states) / self._width

    def __call__(self, states: Tensor, actions: Tensor) -> Tensor:
        return 1 + self.less_one(states, actions)

    def less_one(self, states: Tensor, actions: Tensor) -> Tensor:
        """Far from the target, where the cost rounds to 1, this still ranks states."""
        measure, target = self._scaled(states)
        misses = measure.T @ states.mT - target[:, None]  # with the samples last, as they lie in memory
        return -torch.exp(-0.5 * misses.square().sum(-2).clamp(max=160))

    def expected(self, means: Tensor, covariances: Tensor) -> Tensor:
        """The exact (...) mean cost of Gaussian states."""
        measure, target = self._scaled(means)
        misses, widened = means @ measure - target, torch.eye(len(target)) + measure.T @ covariances @ measure
        distances = (misses * torch.linalg.solve(widened, misses[..., None])[..., 0]).sum(-1)
        return 1 - torch.exp(-0.5 * (distances + widened.logdet()))


@dataclass(frozen=True)
class LearnedReward:
    """Minus the reward of each step, where a model sums the rewards in the state's number at `index`.

    No step earns more than `ceiling`, or a search would head for wherever the model extrapolates most.
    """

    index: int
    ceiling: float

    @classmethod
    def given(cls, index: int, rewards: Array) -> Self:
        return cls(index, float(rewards.max() + HEADROOM * rewards.std()))

    def along(self, states: Tensor, axis: int) -> Tensor:
        """The (...) costs of (..., state) states, which follow each other on `axis`."""
        earned = states[..., self.index]
        return -earned.diff(dim=axis, prepend=torch.zeros_like(earned.narrow(axis, 0, 1))).clamp(max=self.ceiling)


def checked(name: str, function: Cost, states: Tensor, actions: Tensor) -> Tensor:
    """Call a user's function of each step, and refuse what it should not return."""
    values, shape = function(states, actions), tuple(states.shape[:-1])
    if not isinstance(values, Tensor) or values.shape != shape:
        got = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values).__name__
        raise InputError(f"{name} must return a tensor of shape {shape} for states of {tuple(states.shape)}, got {got}")
    if not values.sum().isfinite() and (faulty := ~values.isfinite() & (states.abs() < DIVERGED).all(-1)).any():
        state, action = (each[faulty][0].detach().numpy() for each in (states, actions))
        raise InputError(f"{name} must be finite, and is {values[faulty][0]} at state {state} and action {action}")
    return values


def expected_cost(cost: Cost | LearnedReward, means: Tensor, covariances: Tensor, state_size: int) -> Tensor:
    """The (steps, ...) mean costs of Gaussians over [state, action]. A user's cost is taken at sigma points."""
    if isinstance(cost, LearnedReward):
        return cost.along(means, axis=0)
    if isinstance(cost, Saturating):
        return cost.expected(means[..., :state_size], covariances[..., :state_size, :state_size])
    size = means.shape[-1]
    jitter = torch.diag_embed(1e-9 + 1e-6 * covariances.detach().diagonal(0, -2, -1).abs())
    axes = size**0.5 * torch.linalg.cholesky(covariances + jitter).mT
    points = means[..., None, :] + torch.cat([axes, -axes], -2)
    costs = checked("cost", cost, points[..., :state_size], points[..., state_size:])
    if not costs.requires_grad:
        raise InputError("cost must be differentiable by torch, for PILCO")
    return costs.mean(-1)
