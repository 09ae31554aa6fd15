"""Draws the batches that an optimiser scores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from surehand.kernels.lanes import aligned, padded
from surehand.kernels.noise import perturb


class Sampler:
    """On the CPU a kernel draws the noise, several times as fast as torch's generator."""

    def __init__(self, basis: Tensor, samples: int, seed: int, device: str) -> None:
        """A sequence's noise is the (steps, waves) `basis` times white noise."""
        self._samples, self._basis, self._random = samples, basis.to(device), torch.Generator(device).manual_seed(seed)
        self._even_basis = np.ascontiguousarray(
            np.pad(basis.cpu().numpy(), ((0, 0), (0, basis.shape[1] % 2))), np.float32
        )
        self._white = aligned((self._even_basis.shape[1], padded(samples)))
        self._counter = int(np.random.default_rng(self._random.initial_seed()).integers(2**62))

    def draw(self, mean: Tensor, spread: Tensor, carried: Tensor) -> Tensor:
        """A new (steps, actions, samples) batch: the mean, the (steps, actions, n) `carried`, and then draws."""
        return (self._by_kernel if mean.is_cpu else self._by_torch)(mean, spread, carried)

    def _by_torch(self, mean: Tensor, spread: Tensor, carried: Tensor) -> Tensor:
        shape = self._basis.shape[1], mean.shape[1] * self._samples
        batch = (self._basis @ torch.randn(shape, generator=self._random, device=mean.device)).view(*mean.shape, -1)
        _put_first(batch.mul_(spread[..., None]).add_(mean[..., None]), mean, carried)
        return batch

    def _by_kernel(self, mean: Tensor, spread: Tensor, carried: Tensor) -> Tensor:
        centre, width = np.ascontiguousarray(mean.numpy(), np.float32), np.empty(mean.shape, np.float32)
        width[:] = spread.numpy()
        if len(centre) != len(self._even_basis):  # the kernel checks no bounds
            raise ValueError(f"expected a mean of {len(self._even_basis)} steps, got {len(centre)}")
        batch = torch.empty(*centre.shape, self._white.shape[1], dtype=torch.float32)  # on a cache line, unlike numpy's
        values = batch.numpy()
        self._counter = perturb(self._counter, self._even_basis, centre, width, self._white, values)
        _put_first(values, centre, carried.numpy())
        return batch if values.shape[2] == self._samples else batch[..., : self._samples].contiguous()


def _put_first(batch: Any, mean: Any, carried: Any) -> None:
    batch[..., 0], batch[..., 1 : 1 + carried.shape[-1]] = mean, carried
