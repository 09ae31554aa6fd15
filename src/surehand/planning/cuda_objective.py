"""The arm's objective on a CUDA GPU."""

import warnings
from typing import Any

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from surehand.cuda.costs import cost_shares, make_feasible
from surehand.cuda.rollout import CudaRollouts
from surehand.kernels.costs import FURTHER_ROWS
from surehand.kernels.lanes import Floats
from surehand.kernels.spheres import MAX_OBSTACLES, MAX_SPHERES
from surehand.messages import JOINTS
from surehand.planning.objective import Objective, Rollouts

THREADS = 64  # in a block


def mirrored(rollouts: Rollouts, action_size: int, device: str = "cuda") -> CudaRollouts:
    """The same rollouts on the GPU, from their present start and noise."""
    mirror = CudaRollouts(rollouts.dynamics, rollouts.particles, rollouts.states.shape, action_size, device)
    mirror.start.copy_(torch.from_numpy(rollouts.start[:, 0]))
    mirror.noise.copy_(torch.from_numpy(rollouts.noise))
    return mirror


def _map_arrays(function: Any, value: Any) -> Any:
    """Nested tuples, with a function applied to each of their arrays."""
    if isinstance(value, tuple):
        items = [_map_arrays(function, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return function(value) if isinstance(value, np.ndarray) else value


def _arrays(value: Any) -> list[Any]:
    found: list[Any] = []
    _map_arrays(found.append, value)
    return found


class CudaObjective:
    """Stands in for each tick's `Objective`, for batches on the GPU.

    The kernels are recorded once, as a CUDA graph, since launching them from Python takes longer than they run.
    So only the arrays' contents, and the numbers of spheres and obstacles, may differ between objectives.
    """

    def __init__(self, objective: Objective) -> None:
        self.rollouts = mirrored(objective.rollouts, JOINTS)
        _, steps, _, samples = objective.rollouts.states.shape
        self._batch = torch.zeros(steps, JOINTS, samples, device="cuda")
        self._shares = torch.zeros(FURTHER_ROWS + steps, samples, device="cuda")
        self._buffers: list[Tensor] = []
        self._arguments = _map_arrays(self._allocate, self._inputs(objective))
        self._buffers += [self.rollouts.start, self.rollouts.noise]
        self._views = [_view(each) for each in (self._batch, self.rollouts.states, self._shares)]
        self._graph = torch.cuda.CUDAGraph()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")
            self._launch()  # compiles, which a recording may not
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._costs = self._launch()

    def adopt(self, objective: Objective) -> None:
        """Copy another objective's problem, start and noise to the GPU."""
        arrays = *_arrays(self._inputs(objective)), objective.rollouts.start[:, 0], objective.rollouts.noise
        for buffer, array in zip(self._buffers, arrays, strict=True):
            buffer.copy_(torch.from_numpy(array), non_blocking=True)

    def __call__(self, batch: Tensor) -> Tensor:
        self._batch.copy_(batch)
        self._graph.replay()
        batch.copy_(self._batch)
        return self._costs.clone()

    def _inputs(self, objective: Objective) -> tuple[Any, ...]:
        problem, spheres = objective.problem, objective.problem.spheres
        rows = {name: _with_rows(getattr(spheres, name), MAX_SPHERES) for name in ("centres", "radii", "self_radii")}
        padded = problem._replace(
            spheres=spheres._replace(**rows), obstacles=_with_rows(problem.obstacles, MAX_OBSTACLES)
        )
        return padded, np.array([len(problem.obstacles)]), objective.limits

    def _allocate(self, array: Any) -> Any:
        self._buffers.append(torch.tensor(array, device="cuda").contiguous())
        return _view(self._buffers[-1])

    def _launch(self) -> Tensor:
        (problem, obstacle_count, limits), (batch, states, shares) = self._arguments, self._views
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        blocks = -(-batch.shape[2] // THREADS)
        make_feasible[blocks, THREADS, stream](batch, problem.ramp, *limits)
        self.rollouts(self._batch)
        cost_shares[(blocks, shares.shape[0]), THREADS, stream](problem, obstacle_count, states, batch, shares)
        return self._shares.sum(0)


def _with_rows(array: Floats, rows: int) -> Floats:
    padded = np.zeros((rows, *array.shape[1:]), np.float32)
    padded[: len(array)] = array
    return padded


def _view(tensor: Tensor) -> Any:
    return cuda.as_cuda_array(tensor, sync=False)
