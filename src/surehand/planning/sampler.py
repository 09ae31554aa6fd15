"""Draws the batches that an optimiser scores."""

import numpy as np

from surehand.kernels.lanes import Floats, aligned, padded
from surehand.kernels.noise import perturb
from surehand.planning.arrays import Values


class Sampler:
    """On the CPU. A sequence's noise is the (steps, waves) `basis` times white noise."""

    def __init__(self, basis: Floats, samples: int, seed: int) -> None:
        self._samples, self._counter = samples, int(np.random.default_rng(seed).integers(2**62))
        self._even_basis = np.ascontiguousarray(np.pad(basis, ((0, 0), (0, basis.shape[1] % 2))), np.float32)
        self._white, self._batch = aligned((self._even_basis.shape[1], padded(samples))), np.empty(0)

    def draw(self, mean: Floats, spread: Floats) -> Floats:
        """A (steps, actions, samples) batch, which the next call overwrites."""
        if len(mean) != len(self._even_basis) or spread.shape != mean.shape:  # the kernel checks no bounds
            raise ValueError(f"expected {len(self._even_basis)} steps, got {mean.shape} and {spread.shape}")
        if self._batch.shape[:2] != mean.shape:
            self._batch = aligned((*mean.shape, self._white.shape[1]))
        centre, width = np.array(mean, np.float32, order="C"), np.array(spread, np.float32, order="C")
        self._counter = perturb(self._counter, self._even_basis, centre, width, self._white, self._batch)
        return np.ascontiguousarray(self._batch[..., : self._samples])


class TorchSampler:
    """The same on a torch device."""

    def __init__(self, basis: Floats, samples: int, seed: int, device: str) -> None:
        import torch

        self._samples, self._basis = samples, torch.tensor(basis, dtype=torch.float32, device=device)
        self._random = torch.Generator(device).manual_seed(seed)

    def draw(self, mean: Values, spread: Values) -> Values:
        white = mean.new_empty(self._basis.shape[1], mean.shape[1] * self._samples).normal_(generator=self._random)
        return mean[..., None].addcmul((self._basis @ white).view(*mean.shape, -1), spread[..., None])
