"""PILCO: a policy, improved between trials by the gradient of its expected cost under a Gaussian process."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from surehand.gym.agent import Agent
from surehand.gym.costs import Cost, Saturating
from surehand.gym.policy import Policy
from surehand.gym.policy_search import PolicySearch
from surehand.gym.settings import PilcoSettings
from surehand.learning.evidence import tune
from surehand.messages import Array
from surehand.models.moments import Gaussian

LONGEST_USUAL_HORIZON, RESETS = 40, 64
EASED_DOUBT, EASED_WIDTH, EASED_HORIZON = 0.1, 2.0, (0.4, 0.7)  # factors


class Pilco(Agent):
    """It plans nothing while it acts. To learn where trials begin, it once resets the environment 64 times."""

    def __init__(self, env: Any, cost: Cost | None = None, **settings: Any) -> None:
        self.settings = PilcoSettings.parse(settings)
        super().__init__(env, cost, self.settings)

    def _choose(self, state: Array, learning: bool) -> Array:
        return self._policy(state)

    def _fit(self, inputs: Array, targets: Array) -> None:
        settings = self.settings
        model = tune(inputs, targets, self._new_seed()).posterior(inputs, targets, settings.points)
        steps = settings.horizon or min(self._trial_steps, LONGEST_USUAL_HORIZON)
        search = PolicySearch(self.adapter, model, self._cost, self._starts, steps)
        policies = [self._policy] if self._fitted else []
        for _ in range(settings.restarts if self._fitted else max(settings.restarts, 1)):
            new = Policy.draw(self.adapter, inputs, settings.basis_functions, self._random)
            policies.append(self._eased(search).descend(new, settings.iterations)[1])
        results = [search.descend(policy, settings.iterations) for policy in policies]
        self._policy: Policy = min(results, key=lambda result: result[0])[1]

    def _eased(self, search: PolicySearch) -> PolicySearch:
        """Most new policies would settle on sweeping past the target. Started on this, more learn to stop there."""
        model, cost = search.model, search.cost
        return replace(
            search,
            model=replace(model, signal=EASED_DOUBT * model.signal, noise=EASED_DOUBT * model.noise),
            cost=cost.widened(EASED_WIDTH) if isinstance(cost, Saturating) else cost,
            steps=math.ceil(search.steps * self._random.uniform(*EASED_HORIZON)),
        )

    @cached_property
    def _starts(self) -> Gaussian:
        adapter, count = self.adapter, self.settings.starts
        joints = np.pad([self._start() for _ in range(max(RESETS, count))], ((0, 0), (0, len(adapter.low))))
        typical = np.angle(np.exp(1j * joints[:, adapter.angles]).sum(axis=0))
        joints[:, adapter.angles] -= 2 * np.pi * np.round((joints[:, adapter.angles] - typical) / (2 * np.pi))
        means = joints.mean(axis=0) if count == 1 else joints[:count]
        return Gaussian(means, np.broadcast_to(np.cov(joints.T) / count**2, (*means.shape, adapter.inputs)))
