"""Sampling optimisers. They see only a batch of action sequences going in, and costs coming out.

A sequence is (steps, actions). A batch is (steps, actions, samples): samples last, as the kernels want them.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from surehand.planning.sampler import Sampler

Method = Literal["cem", "mppi", "random"]
# Returns (samples,) costs. It may change the batch in place to make it feasible.
CostFunction = Callable[[Tensor], Tensor]

NOISE_EXPONENT = 2.5
NOISE_WAVES = 3  # frequencies above the constant one; the higher ones carry under 4% of the power
ELITE_SHARE, KEPT_SHARE, MOMENTUM = 0.125, 0.3, 0.1
MPPI_TEMPERATURE = 0.1  # of the gap between the best and the median cost


@dataclass(frozen=True)
class Result:
    best: Tensor  # (steps, actions)
    cost: float
    seed_costs: Tensor  # (seeds,)
    iterations: int
    elites: Tensor  # (steps, actions, elites) of the last iteration, the best first
    elite_costs: Tensor


def coloured_basis(steps: int, exponent: float = NOISE_EXPONENT, waves: int = NOISE_WAVES) -> Tensor:
    """(steps, waves): times white noise, it gives unit-variance noise whose power falls with frequency."""
    frequencies = torch.arange(1, waves + 1)
    phases = 2 * math.pi * torch.arange(steps)[:, None] * frequencies / (2 * steps)
    amplitudes = frequencies ** (-exponent / 2)
    basis = torch.cat([torch.full((steps, 1), math.sqrt(0.5)), amplitudes * phases.cos(), amplitudes * phases.sin()], 1)
    return basis / basis.norm(dim=1, keepdim=True)


class Optimizer:
    """CEM (with iCEM's correlated noise and elite reuse), MPPI and random shooting, on one loop."""

    def __init__(
        self,
        method: Method,
        steps: int,
        samples: int,
        iterations: int,
        seed: int = 0,
        device: str = "cpu",
        basis: Tensor | None = None,
    ) -> None:
        """`basis` shapes the samples' noise over time. The default `coloured_basis` is smooth, as an arm wants."""
        self._update = {"cem": _refit, "mppi": _reweigh, "random": _keep}[method]
        self._iterations = iterations
        self._elites = max(2, round(ELITE_SHARE * samples))
        self._kept = math.ceil(KEPT_SHARE * self._elites) if method == "cem" else 1
        self._sampler = Sampler(coloured_basis(steps) if basis is None else basis, samples, seed, device)

    @torch.inference_mode()
    def minimise(
        self,
        cost: CostFunction,
        mean: Tensor,
        spread: Tensor,
        seeds: Tensor,
        deadline: float = math.inf,
        promise: float = -math.inf,
    ) -> Result:
        """Search around a mean sequence with a standard deviation. The (steps, actions, n) `seeds` are always tried.

        Returns the best sequence that was scored. It stops early rather than pass `deadline`, on `time.monotonic`,
        and goes on from the first iteration only if that has beaten the first seed by a cost of `promise`.
        """
        (steps, actions), carried = mean.shape, seeds
        began = time.monotonic()
        for iteration in range(1, self._iterations + 1):
            batch = self._sampler.draw(mean, spread, carried)
            costs = cost(batch).nan_to_num(math.inf, math.inf, math.inf)
            if iteration == 1:
                seed_costs = costs[1 : 1 + seeds.shape[-1]]
            elite_costs, order = costs.topk(self._elites, largest=False)
            elites = batch.flatten(0, 1).index_select(1, order).view(steps, actions, -1)
            if batch.is_cuda and deadline < math.inf:
                torch.cuda.current_stream().synchronize()  # or the clock would time only the queueing of work
            now = time.monotonic()
            futile = iteration == 1 and promise > -math.inf and float(seed_costs[0] - elite_costs[0]) < promise
            if futile or iteration == self._iterations or now + (now - began) / iteration > deadline:
                break
            mean, spread = self._update(mean, spread, batch, costs, elites)
            carried = elites[..., : self._kept]  # so the best so far is never lost
        return Result(elites[..., 0], float(elite_costs[0]), seed_costs, iteration, elites, elite_costs)


def _refit(mean: Tensor, spread: Tensor, batch: Tensor, costs: Tensor, elites: Tensor) -> tuple[Tensor, Tensor]:
    elite_mean = elites.mean(-1)
    elite_spread = torch.linalg.vector_norm(elites - elite_mean.unsqueeze(-1), dim=-1).mul_(elites.shape[-1] ** -0.5)
    return elite_mean.lerp_(mean, MOMENTUM), elite_spread.lerp_(spread, MOMENTUM)


def _reweigh(mean: Tensor, spread: Tensor, batch: Tensor, costs: Tensor, elites: Tensor) -> tuple[Tensor, Tensor]:
    excess = (costs - costs.min()).nan_to_num(0.0)
    temperature = (MPPI_TEMPERATURE * excess.median()).clamp(1e-9, 1e9)
    return batch @ torch.softmax(-excess / temperature, 0), spread


def _keep(mean: Tensor, spread: Tensor, batch: Tensor, costs: Tensor, elites: Tensor) -> tuple[Tensor, Tensor]:
    return mean, spread
