"""Receding-horizon search over actions in a box, for any model and cost."""

import math

import numpy as np

from surehand.kernels.lanes import Floats
from surehand.messages import Array
from surehand.planning.optimizers import CostFunction, Optimizer


class Receding:
    """Each search starts from the last plan, moved on by one step."""

    def __init__(self, optimizer: Optimizer, steps: int, low: Array, high: Array, spread: float) -> None:
        """`low` and `high` bound each (actions,) action. `spread` is the samples' deviation, in half ranges."""
        self._optimizer = optimizer
        self._low, self._high = (np.array(bound, np.float32)[:, None] for bound in (low, high))
        self._middle = np.tile((self._low + self._high).T / 2, (steps, 1))
        self._spread = np.tile(spread * (self._high - self._low).T / 2, (steps, 1))
        self.forget()

    def forget(self) -> None:
        """Drop the warm start."""
        self._warm_start = self._middle

    def plan(self, cost: CostFunction, deadline: float = math.inf) -> Floats:
        """The best (steps, actions) sequence. `cost` sees only batches that lie inside the box."""
        best = self._optimizer.minimise(
            lambda batch: cost(batch.clip(self._low, self._high, out=batch)),
            self._warm_start,
            self._spread,
            self._warm_start[..., None],
            deadline,
        ).best
        self._warm_start = np.vstack([best[1:], best[-1:]])
        return best
