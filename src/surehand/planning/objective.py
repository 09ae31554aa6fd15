"""The arm's objective: rollout and cost, as two stages that exchange a trajectory tensor."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from surehand.kernels.costs import TERMS, Problem, cost_terms, make_feasible
from surehand.kernels.lanes import WIDTH, Floats, aligned, padded
from surehand.kernels.rollout import Dynamics, Part, rollout
from surehand.kernels.spheres import MAX_OBSTACLES
from surehand.kernels.weights import quantised
from surehand.messages import Array
from surehand.models.ensemble import NO_VARIANCES
from surehand.planning.threads import Threads


class Rollouts:
    """Rolls batches of one shape out from one state, in buffers that it keeps.

    Unless `exact`, the networks multiply in 16-bit integers where that is quicker. That changes their outputs by
    a few parts in 10,000. Forecasts never do so.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        particles: Floats,
        state_size: int,
        steps: int,
        samples: int,
        exact: bool = False,
        roll: Callable[..., None] = rollout,
        threads: int = 1,
    ) -> None:
        if samples != padded(samples):  # the kernels check no bounds
            raise ValueError(f"the number of samples must be a multiple of {WIDTH}")
        self._roll, self._threads = roll, Threads(threads, samples)
        self.start = aligned((state_size, WIDTH))
        self.noise = aligned((len(particles), steps, dynamics.variance_range.shape[1]))  # in standard deviations
        self.dynamics, self.particles = dynamics if exact else quantised(dynamics), particles
        self.states = aligned((len(particles), steps, state_size, samples))

    def with_room_for(self, samples: int) -> Self:
        """Rollouts with these ones' start and noise, whatever those become, for at least that many samples."""
        other, samples = copy.copy(self), padded(samples)
        other.states, other._threads = aligned((*self.states.shape[:-1], samples)), Threads(1, samples)
        return other

    def check(self, actions: Floats) -> None:
        _, steps, _, samples = self.states.shape
        if actions.shape[::2] != (steps, samples):
            raise ValueError(f"expected {steps} steps of {samples} samples, a multiple of {WIDTH}, got {actions.shape}")

    def __call__(self, actions: Floats, then: Callable[[Part], None] = lambda part: None) -> Floats:
        """The (particles, steps, state, samples) trajectory tensor, which the next call overwrites. Each thread
        goes on to call `then`, while its part is still in its cache."""

        def work(part: Part) -> None:
            dynamics = self.dynamics._replace(part=part)
            self._roll(dynamics, self.start, actions, self.particles, self.noise, self.states, NO_VARIANCES)
            then(part)

        self.check(actions)
        self._threads.run(work)
        return self.states


class Objective:
    """The cost of each sequence in a batch, after making it feasible in place."""

    def __init__(self, rollouts: Rollouts, problem: Problem, speed_cap: Array, largest_change: Array) -> None:
        if len(problem.obstacles) > MAX_OBSTACLES:
            raise ValueError(f"the costs take at most {MAX_OBSTACLES} obstacles, got {len(problem.obstacles)}")
        self.rollouts, self.problem = rollouts, problem
        self.limits = speed_cap.astype(np.float32), largest_change.astype(np.float32)

    def __call__(self, batch: Floats) -> Floats:
        return self.terms(batch).sum(axis=0)

    def terms(self, actions: Floats) -> Floats:
        """The (TERMS, samples) weighted costs."""
        self.rollouts.check(actions)
        terms = np.empty((len(TERMS), actions.shape[-1]), np.float32)
        make_feasible(actions, self.problem.ramp, *self.limits)
        self.rollouts(actions, partial(cost_terms, self.problem, self.rollouts.states, actions, terms))
        return terms
