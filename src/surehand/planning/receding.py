"""Receding-horizon search over actions in a box, for any model and cost."""

import math

import torch
from torch import Tensor

from surehand.messages import Array
from surehand.planning.optimizers import CostFunction, Optimizer


class Receding:
    """Each search starts from the last plan, moved on by one step."""

    def __init__(self, optimizer: Optimizer, steps: int, low: Array, high: Array, spread: float) -> None:
        """`low` and `high` bound each (actions,) action. `spread` is the samples' deviation, in half ranges."""
        self._optimizer = optimizer
        self._low, self._high = (torch.tensor(bound, dtype=torch.float32)[:, None] for bound in (low, high))
        self._middle = ((self._low + self._high) / 2).T.expand(steps, -1)
        self._spread = (spread * (self._high - self._low) / 2).T.expand(steps, -1)
        self.forget()

    def forget(self) -> None:
        """Drop the warm start."""
        self._warm_start = self._middle

    def plan(self, cost: CostFunction, deadline: float = math.inf) -> Tensor:
        """The best (steps, actions) sequence. `cost` sees only batches that lie inside the box."""
        best = self._optimizer.minimise(
            lambda batch: cost(batch.clamp_(self._low, self._high)),
            self._warm_start,
            self._spread,
            self._warm_start[..., None],
            deadline,
        ).best
        self._warm_start = torch.cat([best[1:], best[-1:]])
        return best
