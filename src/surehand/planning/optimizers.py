"""Sampling optimisers. They see only a batch of action sequences going in, and costs coming out.

A sequence is (steps, actions). A batch is (steps, actions, samples): samples last, as the kernels want them.
The loop uses only what NumPy and torch have in common, so it runs on either's arrays.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from surehand.messages import Array
from surehand.planning.arrays import Values, library_of, picked
from surehand.planning.sampler import Sampler, TorchSampler

Method = Literal["cem", "mppi", "random"]
# Returns (samples,) costs. It may change the batch in place to make it feasible.
CostFunction = Callable[[Values], Values]

NOISE_EXPONENT = 2.5
NOISE_WAVES = 3  # frequencies above the constant one; the higher ones carry under 4% of the power
ELITE_SHARE, KEPT_SHARE, MOMENTUM = 0.125, 0.3, 0.1
MPPI_TEMPERATURE = 0.1  # of the gap between the best and the median cost
HOPELESS = 1e20  # a cost beyond which MPPI tells none apart, so that its weights stay finite


@dataclass(frozen=True)
class Result:
    best: Values  # (steps, actions)
    cost: float
    seed_costs: Values  # (seeds,)
    iterations: int
    elites: Values  # (steps, actions, elites) of the last iteration, the best first
    elite_costs: Values

    @property
    def gain(self) -> float:
        """The cost by which the best sequence beats the first seed."""
        return float(self.seed_costs[0]) - self.cost


def coloured_basis(steps: int, exponent: float = NOISE_EXPONENT, waves: int = NOISE_WAVES) -> Array:
    """(steps, waves): times white noise, it gives unit-variance noise whose power falls with frequency."""
    frequencies = np.arange(1, waves + 1)
    phases, amplitudes = math.pi * np.arange(steps)[:, None] * frequencies / steps, frequencies ** (-exponent / 2)
    basis = np.hstack([np.full((steps, 1), math.sqrt(0.5)), amplitudes * np.cos(phases), amplitudes * np.sin(phases)])
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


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
        basis: Array | None = None,
        least_elites: int = 2,
    ) -> None:
        """On "cpu" the arrays are NumPy's, and on any other device torch's.

        `basis` shapes the samples' noise over time. The default `coloured_basis` is smooth, as an arm wants.
        """
        self._update = {"cem": _refit, "mppi": _reweigh, "random": _keep}[method]
        self._iterations = iterations
        self._elites = max(least_elites, round(ELITE_SHARE * samples))
        self._kept = math.ceil(KEPT_SHARE * self._elites) if method == "cem" else 1
        draws = coloured_basis(steps) if basis is None else basis, samples, seed
        self._sampler = Sampler(*draws) if device == "cpu" else TorchSampler(*draws, device)

    def minimise(
        self,
        cost: CostFunction,
        mean: Values,
        spread: Values,
        seeds: Values,
        deadline: float = math.inf,
        promise: float = -math.inf,
    ) -> Result:
        """Search around a mean sequence with a standard deviation. The (steps, actions, n) `seeds` are always tried.

        Returns the best sequence that was scored. It stops early rather than pass `deadline`, on `time.monotonic`,
        and goes on from the first iteration only if that has beaten the first seed by a cost of `promise`.
        """
        where, carried, began = library_of(mean).where, seeds, time.monotonic()
        for iteration in range(1, self._iterations + 1):
            batch = self._sampler.draw(mean, spread)
            batch[..., 0], batch[..., 1 : 1 + carried.shape[-1]] = mean, carried
            costs = cost(batch)
            costs = where(abs(costs) < math.inf, costs, math.inf)
            if iteration == 1:
                seed_costs = costs[1 : 1 + seeds.shape[-1]]
            order = costs.argsort()
            ranked, elites = costs[order], picked(batch, order[: self._elites])
            if deadline < math.inf:
                float(ranked[0])  # waits for a GPU, or the clock would time only the queueing of work
            now = time.monotonic()
            futile = iteration == 1 and promise > -math.inf and float(seed_costs[0]) - float(ranked[0]) < promise
            if futile or iteration == self._iterations or now + (now - began) / iteration > deadline:
                break
            mean, spread = self._update(mean, spread, batch, costs, ranked, elites)
            carried = elites[..., : self._kept]  # so the best so far is never lost
        return Result(elites[..., 0], float(ranked[0]), seed_costs, iteration, elites, ranked[: self._elites])


def _refit(
    mean: Values, spread: Values, batch: Values, costs: Values, ranked: Values, elites: Values
) -> tuple[Values, Values]:
    count = elites.shape[-1]
    middle = elites.sum(-1) / count
    deviation = (((elites - middle[..., None]) ** 2).sum(-1) / count) ** 0.5
    return middle + MOMENTUM * (mean - middle), deviation + MOMENTUM * (spread - deviation)


def _reweigh(
    mean: Values, spread: Values, batch: Values, costs: Values, ranked: Values, elites: Values
) -> tuple[Values, Values]:
    ranked = ranked.clip(max=HOPELESS)
    temperature = (MPPI_TEMPERATURE * (ranked[(len(ranked) - 1) // 2] - ranked[0])).clip(1e-9, 1e9)
    weights = library_of(costs).exp((ranked[0] - costs.clip(max=HOPELESS)) / temperature)
    return batch @ (weights / weights.sum()), spread


def _keep(
    mean: Values, spread: Values, batch: Values, costs: Values, ranked: Values, elites: Values
) -> tuple[Values, Values]:
    return mean, spread
