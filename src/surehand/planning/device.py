"""Where the search runs."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.messages import Array
from surehand.planning.arrays import Values, beside
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import CostFunction


class Device:
    """Puts one search's inputs on "cpu" or "cuda". Its objectives must all share their model and its particles."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._example: Values = np.empty(0, np.float32)
        self._mirror: Any = None
        if name == "cuda":
            import torch

            if not torch.cuda.is_available():
                raise InputError(f"device: cuda was asked for, but torch {torch.__version__} finds no CUDA GPU")
            if not (find_spec("numba_cuda") and find_spec("triton")):
                raise InputError("device: cuda needs numba-cuda and triton; install surehand[cuda]")
            self._example = torch.empty(0, device=name)

    def put(self, array: Array) -> Values:
        """In float32, on the device."""
        return beside(self._example, array)

    def cost(self, objective: Objective) -> CostFunction:
        """The objective for batches on the device, until the next call.

        On a GPU, the first call compiles and records the kernels, as does one with other samples or steps.
        """
        if self.name == "cpu":
            return objective
        if self._mirror is None or self._mirror.rollouts.states.shape != objective.rollouts.states.shape:
            from surehand.planning.cuda_objective import CudaObjective

            self._mirror = CudaObjective(objective)
        self._mirror.adopt(objective)
        return self._mirror

    def states(self, rollouts: Rollouts, batch: Values) -> Values:
        """The trajectory tensor of the batch that was scored last, on that batch's device."""
        return rollouts.states if isinstance(batch, np.ndarray) else self._mirror.rollouts.states
