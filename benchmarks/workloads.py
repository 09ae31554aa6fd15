"""The searches that are timed against the peers, and Surehand's side of each."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numba
import numpy as np
import torch
from torch import Tensor

from benchmarks.figures import Figure, figure
from surehand.kernels.costs import Problem
from surehand.kernels.lanes import Floats, aligned, load, padded, store
from surehand.kernels.rollout import Dynamics, Part, samples_of
from surehand.messages import Array
from surehand.models.ensemble import STATE_SIZE, Networks, pack
from surehand.planning.arrays import Values
from surehand.planning.device import Device
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import ELITE_SHARE, CostFunction, Optimizer, Result

MEMBERS, OBSERVED, ACTIONS = 5, 14, 7
SPREAD = 0.5  # of the first iteration's actions
BOUND = 2 * SPREAD  # of an action in `Regulating`
LOG_VARIANCE_RANGE = (-10.0, 0.5)  # PETS's
ROUNDS, AGREEMENT = 9, "< 1e-4"


@dataclass(frozen=True)
class Budget:
    samples: int
    steps: int
    iterations: int
    particles: int = 1

    def search(self, cost: CostFunction, device: str = "cpu") -> Callable[[], Result]:
        """A whole CEM search from rest. The samples are rounded up to whole lanes."""
        optimizer = Optimizer("cem", self.steps, padded(self.samples), self.iterations, device=device)
        rest = Device(device).put(np.zeros((self.steps, ACTIONS)))
        spread = rest + SPREAD
        return lambda: optimizer.minimise(cost, rest, spread, rest[..., None])

    def first_batch(self, cost: CostFunction) -> Floats:
        """The (steps, actions, samples) batch that a search scores first, as `cost` leaves it."""
        batches = []
        Budget(self.samples, self.steps, 1).search(lambda batch: batches.append(batch) or cost(batch))()
        return batches[0]


@dataclass(frozen=True)
class Reaching:
    """The arm among obstacles."""

    budget: Budget
    problem: Problem
    dynamics: Dynamics
    start: Array  # (21,)
    speed_cap: Array
    largest_change: Array

    def rollouts(self, exact: bool = False, threads: int = 1) -> Rollouts:
        members = len(self.dynamics.weights)
        particles = np.array([[member, member + 1] for member in range(members)] or [[0, 0]])
        rollouts = Rollouts(
            self.dynamics, particles, STATE_SIZE, self.budget.steps, self.budget.samples, exact, threads=threads
        )
        rollouts.start[:] = self.start[:, None]
        np.random.default_rng(0).standard_normal(out=rollouts.noise, dtype=np.float32)
        return rollouts

    def objective(self, exact: bool = False, threads: int = 1) -> Objective:
        return Objective(self.rollouts(exact, threads), self.problem, self.speed_cap, self.largest_change)


class Regulating:
    """Steering random networks' state to zero: the cost is trivial, so the time is the ensemble's."""

    def __init__(self, budget: Budget, hidden: tuple[int, ...], seed: int) -> None:
        self.budget, self.hidden, self._random = budget, hidden, np.random.default_rng(seed)
        layers = [
            (self._normal(MEMBERS, inputs, outputs) / inputs**0.5, 0.1 * self._normal(MEMBERS, outputs))
            for inputs, outputs in pairwise((OBSERVED + ACTIONS, *hidden, 2 * OBSERVED))
        ]
        layers[-1][0][:] *= 0.2  # small steps, so that no rollout diverges
        layers[-1][1][:, OBSERVED:] -= 6
        self.networks = Networks(layers, np.outer(np.exp(LOG_VARIANCE_RANGE), np.ones(OBSERVED)))
        self.start = self._normal(OBSERVED)

    def _normal(self, *shape: int) -> Floats:
        return self._random.standard_normal(shape, np.float32)

    @property
    def flops(self) -> int:
        """Of the matrix products of one search."""
        budget, weights = self.budget, sum(weight[0].size for weight, _ in self.networks.layers)
        return 2 * weights * padded(budget.samples) * budget.particles * budget.steps * budget.iterations

    def rollouts(self, exact: bool = False, threads: int = 1, budget: Budget | None = None) -> Rollouts:
        """Each particle keeps its member."""
        budget = budget or self.budget
        members = np.arange(budget.particles) % MEMBERS
        particles = np.stack([members, members + 1], axis=1)
        dynamics = pack(self.networks, None)
        rollouts = Rollouts(dynamics, particles, OBSERVED, budget.steps, padded(budget.samples), exact, threads=threads)
        rollouts.start[:], rollouts.noise[:] = self.start[:, None], self._normal(*rollouts.noise.shape)
        return rollouts


def small_ensemble(seed: int) -> Regulating:
    return Regulating(Budget(512, 20, 6, 5), (64, 64), seed)


def pets_ensemble(seed: int) -> Regulating:
    return Regulating(Budget(500, 25, 5, 20), (200,) * 4, seed)


def squared_state(states: Tensor) -> Tensor:
    """The cost of (particles, steps, state, samples) rollouts, which it overwrites."""
    squares = states.square_().flatten(0, 2)
    return squares.new_full((len(squares),), 1 / len(states)) @ squares


@numba.njit(nogil=True)
def _add_squares(rows: Floats, share: float, costs: Floats, part: Part) -> None:
    for row in range(len(rows)):
        for sample in samples_of(part, len(costs)):
            x = load(rows, (row, sample))
            store(costs, (sample,), load(costs, (sample,)) + x * x * share)


def on_cpu(rollouts: Rollouts) -> CostFunction:
    """`squared_state` as a kernel that each thread goes on to, as it does to the arm's costs."""
    rows, share = rollouts.states.reshape(-1, rollouts.states.shape[-1]), 1 / len(rollouts.states)

    def cost(batch: Floats) -> Floats:
        costs = aligned(rows.shape[1:])  # so that no two threads share a cache line
        rollouts(batch, partial(_add_squares, rows, share, costs))
        return costs

    return cost


def medians(contenders: dict[str, Callable[[], object]], rounds: int, least_time: float = 0.05) -> dict[str, float]:
    """Each one's median time, ms. They take turns, so that a busy moment slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, contender in contenders.items():
            turn: list[float] = []
            while sum(turn) < least_time:
                began = time.perf_counter()
                contender()
                turn.append(time.perf_counter() - began)
            times[name].append(statistics.median(turn))
    return {name: 1000 * statistics.median(turns[1:]) for name, turns in times.items()}  # the first turn warms up


def race(name: str, ours: Callable, peer: str, theirs: Callable, target: str | None, rounds: int) -> list[Figure]:
    """Our time, the peer's, and their ratio."""
    times = medians({"ours": ours, peer: theirs}, rounds)
    return [
        figure(f"{name}: ours", times["ours"], "ms"),
        figure(f"{name}: {peer}", times[peer], "ms"),
        figure(f"{name}: speed-up", times[peer] / times["ours"], "×", target),
    ]


def _tensors(*values: Values) -> list[Tensor]:
    return [torch.as_tensor(each).cpu() for each in values]


def disagreement(ours: Values, theirs: Values) -> float:
    """The largest difference, as a share of the largest value."""
    ours, theirs = _tensors(ours, theirs)
    return float((ours - theirs).abs().max() / theirs.abs().max())


def misranked(ours: Values, exact: Values) -> float:
    """The % of the exact costs' elites, which are all that CEM keeps of a ranking, that ours leave out."""
    count = round(ELITE_SHARE * len(exact))
    chosen, best = (costs.topk(count, largest=False).indices for costs in _tensors(ours, exact))
    return 100 * float(torch.isin(best, chosen, invert=True).float().mean())


def check_costs(name: str, ours: Values, exact: Values) -> list[Figure]:
    """How costs, and their ranking, differ from the CPU's in float32."""
    return [
        figure(f"{name}: disagreement with float32", disagreement(ours, exact), "", AGREEMENT),
        figure(f"{name}: elites changed", misranked(ours, exact), "%", "< 2"),
    ]


def check_rollouts(name: str, ours: Tensor, exact: Tensor) -> list[Figure]:
    """How (particles, steps, state, samples) rollouts, and their ranking, differ from a peer's in float32."""
    return [
        figure(f"{name}: disagreement", disagreement(ours, exact), "", "< 1e-3"),
        figure(f"{name}: elites changed", misranked(*map(squared_state, (ours, exact))), "%", "< 2"),
    ]
