"""A point that crosses a windy plane, planning with a Gaussian process that has never seen the middle."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from surehand.learning.gaussian_process import fit_process
from surehand.messages import Array
from surehand.models.moments import propagate_moments
from surehand.models.process import PARTICLES, pack_posterior
from surehand.planning.objective import Rollouts
from surehand.planning.optimizers import Method, Optimizer
from surehand.planning.receding import Receding

PERIOD, SUBSTEPS, TIME_LIMIT = 0.2, 4, 6.0  # s, within a step, s
RADIUS, ARRIVAL = 0.45, 0.1  # m: of the unseen disc, and around the goal
WIND, WAVENUMBER, BOG_SPEED, NOISE = 0.25, 6.0, 0.25, 0.002  # m/s, rad/m, a share, m a step
EXAMPLES = 400
STEPS, SAMPLES, ITERATIONS, SPREAD_WEIGHT = 12, 64, 3, 5.0


@dataclass(frozen=True)
class Condition:
    propagation: Literal["point", "particles", "moments"]
    optimizer: Method = "cem"
    replan: bool = True
    bog: bool = True


CONDITIONS = {
    "point estimate": Condition("point"),
    "particles": Condition("particles"),
    "moment matching": Condition("moments"),
    "particles, open loop": Condition("particles", replan=False),
    "particles, random shooting": Condition("particles", optimizer="random"),
    "point estimate, no bog": Condition("point", bog=False),
    "particles, no bog": Condition("particles", bog=False),
}


@dataclass(frozen=True)
class Crossing:
    path: Array  # (n, 2), m
    entered: bool  # the unseen disc
    arrived: bool
    seconds: float  # the time limit if it did not arrive


class Plane:
    """One seed's wind, data and fitted process."""

    def __init__(self, seed: int) -> None:
        self._seed, random = seed, np.random.default_rng(seed)
        self._phases = random.uniform(0, 2 * np.pi, 2)
        self.start = np.array([-0.8, random.uniform(-0.1, 0.1)])
        self.goal = -self.start
        inputs = random.uniform(-1, 1, (3 * EXAMPLES, 4))
        paths = self._step(inputs[:, :2], inputs[:, 2:], random, bog=False)
        outside = np.flatnonzero(np.linalg.norm([inputs[:, :2], *paths], axis=2).min(axis=0) > RADIUS)[:EXAMPLES]
        self.seen = inputs[outside, :2]
        no_wind = np.vstack([np.zeros((2, 2)), PERIOD * np.eye(2)]), np.zeros(2)
        self.posterior = fit_process(inputs[outside], paths[-1, outside] - self.seen, no_wind, seed)
        particles = np.array([[each, each + 1] for each in range(PARTICLES)])
        dynamics = pack_posterior(self.posterior, None)
        self._rollouts = {
            "particles": Rollouts(dynamics, particles, 2, STEPS, SAMPLES),
            "point": Rollouts(dynamics, np.array([[0, PARTICLES]]), 2, STEPS, SAMPLES),
        }

    def _step(self, positions: Array, actions: Array, random: np.random.Generator, bog: bool) -> Array:
        """The truth: (SUBSTEPS, n, 2) positions during a step."""
        path = [positions + NOISE * random.standard_normal(positions.shape)]
        for _ in range(SUBSTEPS):
            here = path[-1]
            share = np.where(bog & (np.linalg.norm(here, axis=1, keepdims=True) < RADIUS), BOG_SPEED, 1.0)
            wind = WIND * np.sin(WAVENUMBER * here[:, ::-1] + self._phases)
            path.append(here + share * (actions + wind) * PERIOD / SUBSTEPS)
        return np.array(path[1:])

    def _costs(self, position: Array, actions: Array, propagation: str) -> Array:
        if propagation == "moments":
            means, covariances = propagate_moments(self.posterior, position, actions.swapaxes(1, 2).astype(float))
            variances = np.maximum(np.trace(covariances, axis1=2, axis2=3), 0)
        else:
            self._rollouts[propagation].start[:] = position[:, None]
            states = self._rollouts[propagation](actions)
            means, variances = states.mean(axis=0).swapaxes(1, 2), states.var(axis=0).sum(axis=1)
        costs = np.linalg.norm(means - self.goal, axis=2) + SPREAD_WEIGHT * np.sqrt(variances)
        return costs.mean(axis=0)

    def cross(self, condition: Condition) -> Crossing:
        random = np.random.default_rng(self._seed)
        optimizer = Optimizer(condition.optimizer, STEPS, SAMPLES, ITERATIONS, self._seed)
        search = Receding(optimizer, STEPS, -np.ones(2), np.ones(2), spread=0.7)
        path, steps, arrived = self.start[None], 0, False
        while not arrived and steps < (round(TIME_LIMIT / PERIOD) if condition.replan else STEPS):
            if condition.replan or not steps:
                plan = search.plan(partial(self._costs, path[-1], propagation=condition.propagation))
            path = np.vstack([path, self._step(path[-1:], plan[:1], random, condition.bog)[:, 0]])
            plan, steps = plan[1:], steps + 1
            arrived = bool(np.linalg.norm(path[-1] - self.goal) < ARRIVAL)
        entered = bool(np.linalg.norm(path, axis=1).min() < RADIUS)
        return Crossing(path, entered, arrived, steps * PERIOD if arrived else TIME_LIMIT)


def crossings(seed: int) -> dict[str, Crossing]:
    """Every condition, on one seed's plane."""
    plane = Plane(seed)
    return {name: plane.cross(condition) for name, condition in CONDITIONS.items()}
