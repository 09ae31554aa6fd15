"""A policy's expected cost under a Gaussian process, its exact gradient, and the descent along that."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize

from surehand.gym.adapter import Adapter
from surehand.gym.costs import Cost, LearnedReward, expected_cost
from surehand.gym.policy import Policy
from surehand.messages import Array
from surehand.models.moments import Gaussian, Sines, through_process, through_sines, through_update
from surehand.models.process import Posterior


@dataclass(frozen=True)
class PolicySearch:
    """Its Gaussians are over [state, action]."""

    adapter: Adapter
    model: Posterior
    cost: Cost | LearnedReward
    starts: Gaussian  # one, or a batch; only their observations count
    steps: int

    def descend(self, policy: Policy, iterations: int) -> tuple[float, Policy]:
        """The least expected cost that BFGS finds, and its policy."""
        best = np.inf, policy

        def objective(parameters: Array) -> tuple[float, Array]:
            nonlocal best
            # A line search may try policies under which the moments overflow.
            with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError, torch.linalg.LinAlgError):
                cost, gradient = self.cost_and_gradient(tried := policy.at(parameters.copy()))
                if np.isfinite(cost) and np.isfinite(gradient).all():
                    best = (cost, tried) if cost < best[0] else best
                    return cost, gradient
            return np.inf, np.zeros_like(parameters)

        minimize(objective, policy.parameters, method="BFGS", jac=True, options={"maxiter": iterations})
        return best

    def cost_and_gradient(self, policy: Policy) -> tuple[float, Array]:
        adapter, count = self.adapter, len(self.adapter.angles)
        rates, phases = np.eye(adapter.inputs)[:, np.tile(adapter.angles, 2)], np.repeat([0, np.pi / 2], count)
        trigonometry = Sines(rates, phases, np.eye(2 * count), np.zeros(2 * count))
        action, sines = slice(adapter.size, None), slice(adapter.learned, adapter.size)
        stages: list[Any] = [
            (through_process, policy.network, action, False),
            (through_sines, policy.squashing, action, False),
            (through_process, self.model, slice(adapter.learned), True),
            *[(through_sines, trigonometry, sines, False)] * bool(count),
        ]
        joint, joints, pullbacks = (
            through_update(self.starts, through_sines(trigonometry, self.starts), sines)[0],
            [],
            [],
        )
        for through, function, place, add in stages * self.steps:
            joint, pull = through_update(joint, through(function, joint), place, add)
            joints.append(joint)
            pullbacks.append(pull)
        total, by_steps = self._cost_of(joints[len(stages) - 1 :: len(stages)])

        by, gradient = Gaussian(0 * joint.mean, 0 * joint.covariance), np.zeros_like(policy.parameters)
        for by_step in reversed(by_steps):
            by = Gaussian(by.mean + by_step.mean, by.covariance + by_step.covariance)
            for _ in stages:
                by, by_parameters = pullbacks.pop()(by)
            gradient += policy.gradient(by_parameters)  # of the step's first stage
        return total, gradient

    def _cost_of(self, joints: list[Gaussian]) -> tuple[float, list[Gaussian]]:
        """Of each step's outcome and the action that led to it, with its gradient by each."""
        means, covariances = (torch.tensor(np.array(part), requires_grad=True) for part in zip(*joints, strict=True))
        with torch.enable_grad():
            total = expected_cost(self.cost, means, covariances, self.adapter.size).sum(0).mean()
        by_means, by_covariances = torch.autograd.grad(total, [means, covariances], materialize_grads=True)
        return total.item(), list(map(Gaussian, by_means.numpy(), ((by_covariances + by_covariances.mT) / 2).numpy()))
