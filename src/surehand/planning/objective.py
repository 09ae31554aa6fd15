"""The arm's objective: rollout and cost, as two stages that exchange a trajectory tensor."""

import numpy as np
import torch
from torch import Tensor

from surehand.kernels.costs import TERMS, Problem, cost_terms, make_feasible
from surehand.kernels.lanes import WIDTH, padded
from surehand.kernels.rollout import Dynamics, Floats, rollout
from surehand.messages import Array
from surehand.models.ensemble import NO_VARIANCES, aligned


class Rollouts:
    """Rolls batches of one shape out from one state, in buffers that it keeps."""

    def __init__(self, dynamics: Dynamics, particles: Floats, state_size: int, steps: int, samples: int) -> None:
        self.start = aligned((state_size, WIDTH))
        self.noise = aligned((len(particles), steps, dynamics.variance_range.shape[1]))  # in standard deviations
        self._dynamics, self._particles = dynamics, particles
        self._states = aligned((len(particles), steps, state_size, samples))

    def __call__(self, actions: Floats) -> Floats:
        """The (particles, steps, state, samples) trajectory tensor, which the next call overwrites."""
        rollout(self._dynamics, self.start, actions, self._particles, self.noise, self._states, NO_VARIANCES)
        return self._states


class Objective:
    """The cost of each sequence in a batch, after making it feasible in place."""

    def __init__(self, rollouts: Rollouts, problem: Problem, speed_cap: Array, largest_change: Array) -> None:
        self._rollouts, self._problem = rollouts, problem
        self._limits = speed_cap.astype(np.float32), largest_change.astype(np.float32)

    def __call__(self, batch: Tensor) -> Tensor:
        return torch.from_numpy(self.terms(batch.numpy()).sum(axis=0))

    def terms(self, actions: Floats) -> Floats:
        """The (TERMS, samples) weighted costs."""
        if actions.shape[-1] != padded(actions.shape[-1]):
            raise ValueError(f"the number of samples must be a multiple of {WIDTH}")
        terms = np.empty((len(TERMS), actions.shape[-1]), np.float32)
        make_feasible(actions, self._problem.ramp, *self._limits)
        cost_terms(self._problem, self._rollouts(actions), actions, terms)
        return terms
