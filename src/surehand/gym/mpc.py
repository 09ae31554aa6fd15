"""Agents that search afresh at every step: PETS on an ensemble, and GP-MPC on a Gaussian process."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surehand.errors import InputError
from surehand.gym.agent import Agent
from surehand.gym.costs import Cost, LearnedReward, Saturating, checked
from surehand.gym.settings import GpMpcSettings, MpcSettings, PetsSettings
from surehand.kernels.angles import rollout_with_angles
from surehand.kernels.lanes import Floats, padded
from surehand.kernels.networks import MAX_UNITS, WIDEST_TILE
from surehand.kernels.rollout import Dynamics
from surehand.learning.evidence import tune
from surehand.learning.train import Ensemble, fit_networks, standardised
from surehand.messages import Array
from surehand.models.ensemble import pack
from surehand.models.process import pack_posterior
from surehand.planning.free_energy import Doubt, expected_free_energy
from surehand.planning.objective import Rollouts
from surehand.planning.optimizers import Optimizer, coloured_basis
from surehand.planning.receding import Receding

RETUNING_GROWTH = 1.1  # of the data, between one tuning of a process and the next


class Mpc(Agent):
    """`ends`, called like a cost, says where the environment terminates. Later steps of a plan count for nothing."""

    def __init__(self, env: Any, cost: Cost | None, ends: Cost | None, settings: MpcSettings) -> None:
        super().__init__(env, cost.less_one if isinstance(cost, Saturating) and not ends else cost, settings)
        if ends is not None and not callable(ends):
            raise InputError(f"ends: expected a function of states and actions, got {ends!r}")
        self._settings, self._ends, self._samples = settings, ends, padded(settings.samples)
        self._spare_units = MAX_UNITS - 2 * WIDEST_TILE - max(self.adapter.inputs, 2 * self.adapter.learned)
        if self._spare_units < WIDEST_TILE:
            raise InputError(
                f"{self.adapter.observed} observed numbers and {len(self.adapter.low)} actions are too many "
                "for the kernel; Pilco has no such limit"
            )
        steps = settings.horizon
        basis = coloured_basis(steps, settings.smoothness, waves=steps)
        optimizer = Optimizer(settings.optimizer, steps, self._samples, settings.iterations, settings.seed, basis=basis)
        self._search = Receding(optimizer, steps, self.adapter.low, self.adapter.high, settings.spread)

    def reset(self) -> None:
        super().reset()
        self._search.forget()

    def _plan_on(self, dynamics: Dynamics, particles: Any) -> None:
        roll = partial(rollout_with_angles, self.adapter.angles)
        self._rollouts = Rollouts(
            dynamics, particles, self.adapter.size, self._settings.horizon, self._samples, roll=roll
        )

    def _choose(self, state: Array, learning: bool) -> Array:
        self._rollouts.start[:] = state[:, None]
        if self._settings.propagation == "posterior":
            noise = self._random.standard_normal(self._rollouts.noise.shape)
            self._rollouts.noise[:] = (noise - noise.mean(axis=0)) / noise.std(axis=0)
        plan = self._search.plan(partial(self._costs, sharpness=self._settings.sharpness if learning else None))
        return plan[0].astype(float)

    @torch.inference_mode()
    def _costs(self, batch: Floats, sharpness: float | None) -> Array:
        states = torch.from_numpy(self._rollouts(batch)).mT
        actions = torch.from_numpy(batch).mT.expand(len(states), -1, -1, -1)
        if isinstance(self._cost, LearnedReward):
            costs = self._cost.along(states, axis=1)
        else:
            costs = checked("cost", self._cost, states, actions)
        if self._ends is not None:
            ended = checked("ends", self._ends, states, actions).bool().int()
            costs = costs.where(ended.cumsum(1) == ended, 0)
        expected = costs.float().sum(1).mean(0).numpy()
        if sharpness is None:
            return expected
        return expected_free_energy(expected.astype(float), sharpness, self._novelty(states, batch))

    def _novelty(self, states: Tensor, batch: Floats) -> Array:
        """(samples,) nats that each plan's mean path would tell of the model."""
        dynamics, path = self._rollouts.dynamics, states.mT.mean(0).roll(1, 0).numpy()
        path[0] = self._rollouts.start[:, :1]
        return Doubt.along(dynamics, len(dynamics.weights), path, batch).novelty


class Pets(Mpc):
    """An ensemble of probabilistic networks, trained between trials. Each particle keeps to one member."""

    def __init__(self, env: Any, cost: Cost | None = None, ends: Cost | None = None, **settings: Any) -> None:
        self.settings = PetsSettings.parse(settings)
        super().__init__(env, cost, ends, self.settings)
        sizes = self.adapter.inputs, *self.settings.hidden, 2 * self.adapter.learned
        self._ensemble = Ensemble(sizes, self.settings.members, torch.Generator().manual_seed(self.settings.seed))

    def _fit(self, inputs: Array, targets: Array) -> None:
        settings, rows = self.settings, list(zip(inputs[:, None], targets[:, None], strict=True))
        steps = settings.epochs * math.ceil(len(rows) / settings.batch)
        networks = fit_networks(
            rows,
            self._new_seed(),
            steps,
            standardised,
            ensemble=self._ensemble,
            batch=settings.batch,
            learning_rate=settings.learning_rate,
        )
        members = np.arange(settings.particles)[:, None] % settings.members
        point = settings.propagation == "point"
        self._plan_on(pack(networks, None), np.array([[0, settings.members]]) if point else members + np.arange(2))


class GpMpc(Mpc):
    """A Gaussian process, which takes in each step before the next is planned."""

    def __init__(self, env: Any, cost: Cost | None = None, ends: Cost | None = None, **settings: Any) -> None:
        self.settings = GpMpcSettings.parse(settings)
        super().__init__(env, cost, ends, self.settings)
        self._tuned_on = 0

    def _stepped(self) -> None:
        self._update()

    def _fit(self, inputs: Array, targets: Array) -> None:
        if len(inputs) >= RETUNING_GROWTH * self._tuned_on:
            self._tuning, self._tuned_on = tune(inputs, targets, self._new_seed()), len(inputs)
        posterior = self._tuning.posterior(inputs, targets, min(self.settings.points, self._spare_units))
        particles = np.arange(self.settings.particles)[:, None] + np.arange(2)
        if self.settings.propagation == "point":
            posterior, particles = replace(posterior, signal=0 * posterior.signal), particles[:1]
        self._plan_on(pack_posterior(posterior, None, self.settings.particles), particles)
