"""Where the search runs."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surehand.errors import InputError
from surehand.messages import Array
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import CostFunction


class Device:
    """Puts one search's inputs on "cpu" or "cuda". Its objectives must all share their model and its particles."""

    def __init__(self, name: str) -> None:
        if name == "cuda":
            if not torch.cuda.is_available():
                raise InputError(f"device: cuda was asked for, but torch {torch.__version__} finds no CUDA GPU")
            if not (find_spec("numba_cuda") and find_spec("triton")):
                raise InputError("device: cuda needs numba-cuda and triton; install surehand[cuda]")
        self.name = name
        self._mirror: Any = None

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self.name)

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

    def states(self, rollouts: Rollouts, batch: Tensor) -> Tensor:
        """The trajectory tensor of the batch that was scored last, on that batch's device."""
        return self._mirror.rollouts.states if batch.is_cuda else torch.from_numpy(rollouts.states)
