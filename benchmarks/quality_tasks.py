"""Closed-loop tasks, and each library's controller for them. A controller turns a state into the next action."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import torch

from benchmarks.peer_mbrl import MbrlSearch
from benchmarks.peer_torch import MppiSearch
from benchmarks.speed_problems import BOXES, SCATTERED, kinematic_problem
from benchmarks.workloads import ACTIONS, BOUND, MEMBERS, OBSERVED, Budget, Regulating, on_cpu
from surehand.kernels.lanes import WIDTH, padded
from surehand.kernels.spheres import nearest_gaps
from surehand.messages import JOINTS, Array
from surehand.models.ensemble import Networks
from surehand.planning.objective import Rollouts
from surehand.planning.optimizers import ELITE_SHARE, CostFunction, Method, Optimizer, coloured_basis
from surehand.planning.receding import Receding

Controller = Callable[[Array], Array]

PERIOD, TURN = 0.04, 1.0  # s of a step, and rad by which a joint's goal may differ from its start
ROOM = 0.07  # m from a box to the spheres' centres, at the start and at the goal
DOUBT = 0.3  # of a weight's deviation, by which the members and the true system differ from a common network
AUTHORITY = 4  # times the weights of the actions, so that they can overcome the drift


def _receding(
    cost: CostFunction,
    starts: list[Rollouts],
    budget: Budget,
    bound: Array,
    seed: int,
    spread: float,
    method: Method,
    smoothness: float,
) -> Controller:
    basis = coloured_basis(budget.steps, smoothness)
    optimizer = Optimizer(method, budget.steps, budget.samples, budget.iterations, seed, basis=basis)
    search = Receding(optimizer, budget.steps, -bound, bound, spread)

    def control(state: Array) -> Array:
        for rollouts in starts:
            rollouts.start[: len(state)] = state[:, None]
        return search.plan(cost)[0]

    return control


class Reach:
    """The hand goes to a pose among eight boxes, with no guide. The joints follow their commands at once."""

    def __init__(self, budget: Budget, seed: int) -> None:
        work = kinematic_problem(budget, SCATTERED, seed, boxes=4 * BOXES, turn=TURN, period=PERIOD)
        problem, self.start, self._seed = work.problem, work.start[:JOINTS], seed
        ends = np.float32(np.resize([self.start, problem.reference[0]], (WIDTH, JOINTS)).T).copy()
        gaps, unused = (
            np.full((4 * BOXES, WIDTH), np.inf, np.float32),
            np.zeros((2, len(problem.spheres.radii), WIDTH), np.float32),
        )
        nearest_gaps(problem.spheres, problem.obstacles, ends, unused, gaps)
        self._work = replace(
            work, problem=problem._replace(obstacles=problem.obstacles[gaps.min(axis=1) > ROOM][:BOXES])
        )
        self._peer = MppiSearch(self._work)

    def step(self, state: Array, action: Array) -> Array:
        return state + PERIOD * action.clip(-self._work.speed_cap, self._work.speed_cap)

    def cost(self, states: Array) -> float:
        return float(self._peer.running_cost(torch.tensor(states).float()).mean())

    def ours(self, **knobs: Any) -> Controller:
        objective = self._work.objective()
        return _receding(objective, [objective.rollouts], self._work.budget, self._work.speed_cap, self._seed, **knobs)

    def pytorch_mppi(self, **knobs: Any) -> Controller:
        return self._peer.controller(**knobs)


class Regulate:
    """A random network's state goes to zero. The planners have five noisy copies of that network."""

    def __init__(self, budget: Budget, seed: int) -> None:
        self._work, self._seed, self._random = (
            Regulating(budget, (64, 64), seed),
            seed,
            np.random.default_rng([seed, 1]),
        )
        common = self._work.networks
        common.layers[0][0][:, OBSERVED:] *= AUTHORITY
        copies = [
            (
                weight[0]
                + DOUBT * weight.std() * self._random.standard_normal((1 + MEMBERS, *weight[0].shape), np.float32),
                bias[0],
            )
            for weight, bias in common.layers
        ]
        self._true = [(weight[-1], bias) for weight, bias in copies]
        layers = [(weight[:-1], np.tile(bias, (MEMBERS, 1))) for weight, bias in copies]
        self._work.networks, self.start = Networks(layers, common.variance_range), self._work.start

    def step(self, state: Array, action: Array) -> Array:
        x = np.r_[state, action.clip(-BOUND, BOUND)]
        for layer, (weight, bias) in enumerate(self._true):
            x = (x / (1 + np.exp(-x)) if layer else x) @ weight + bias
        return state + x[:OBSERVED] + np.exp(x[OBSERVED:] / 2) * self._random.standard_normal(OBSERVED)

    def cost(self, states: Array) -> float:
        return float(np.square(states).sum(axis=1).mean())

    def ours(self, **knobs: Any) -> Controller:
        rollouts = self._work.rollouts()
        return self._ours(on_cpu(rollouts), [rollouts], knobs)

    def raced(self, **knobs: Any) -> Controller:
        """The members take turns to score every candidate, and all score the leaders.

        The ensemble's mean is no cheaper a first score than the whole posterior, as it too runs every member.
        """
        work, budget = self._work, self._work.budget
        leaders = padded(round(ELITE_SHARE * budget.samples))
        rough, full = (
            work.rollouts(budget=replace(budget, particles=1)),
            work.rollouts(budget=replace(budget, samples=leaders)),
        )
        members = cycle(full.particles)

        def cost(batch: Array) -> Array:
            rough.particles[0] = next(members)
            chosen, costs = on_cpu(rough)(batch).argsort()[:leaders], np.full(budget.samples, np.inf, np.float32)
            costs[chosen] = on_cpu(full)(batch.take(chosen, axis=-1))
            return costs

        return self._ours(cost, [rough, full], knobs)

    def _ours(self, cost: CostFunction, rollouts: list[Rollouts], knobs: dict[str, Any]) -> Controller:
        control = _receding(cost, rollouts, self._work.budget, np.full(ACTIONS, BOUND), self._seed, **knobs)
        noise = np.random.default_rng(self._seed)

        def with_new_noise(state: Array) -> Array:
            for each in rollouts:
                noise.standard_normal(out=each.noise, dtype=np.float32)
            return control(state)

        return with_new_noise

    def mbrl(self, **knobs: Any) -> Controller:
        return MbrlSearch(self._work).controller(**knobs)
