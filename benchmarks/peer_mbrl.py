"""mbrl's side: PETS's planner, on the same networks."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Literal

import numpy as np
import torch
from mbrl.models import GaussianMLP, ModelEnv, OneDTransitionRewardModel
from mbrl.planning import CEMOptimizer, ICEMOptimizer
from torch import Tensor

from benchmarks.workloads import ACTIONS, BOUND, MEMBERS, OBSERVED, Regulating


class MbrlSearch:
    def __init__(self, work: Regulating, device: str = "cpu") -> None:
        self._work, self._device, budget = work, device, work.budget
        self._networks = GaussianMLP(
            OBSERVED + ACTIONS,
            OBSERVED,
            device,
            num_layers=len(work.hidden),
            ensemble_size=MEMBERS,
            hid_size=work.hidden[0],
            propagation_method="fixed_model",
            activation_fn_cfg={"_target_": "torch.nn.SiLU"},
        )
        layers = [*(layer[0] for layer in self._networks.hidden_layers), self._networks.mean_and_logvar]
        for layer, (weight, bias) in zip(layers, work.networks.layers, strict=True):
            layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias[:, None])})
        self._environment = ModelEnv(
            SimpleNamespace(observation_space=None, action_space=None),
            OneDTransitionRewardModel(self._networks, learned_rewards=False),
            lambda _, state: torch.zeros(len(state), 1, dtype=torch.bool, device=device),
            lambda _, state: -state.square().sum(1, keepdim=True),
        )
        self._bound = bound = np.full((budget.steps, ACTIONS), BOUND)
        # The clipped normal is the quicker of its two samplers.
        self._optimizer = CEMOptimizer(
            budget.iterations, 0.1, budget.samples, -bound, bound, 0.1, device, clipped_normal=True
        )

    @torch.inference_mode()
    def __call__(self) -> Tensor:
        rest = torch.zeros(self._work.budget.steps, ACTIONS, device=self._device)
        return self._optimizer.optimize(partial(self._returns, self._work.start), rest).cpu()

    def _returns(self, state: np.ndarray, batch: Tensor) -> Tensor:
        return self._environment.evaluate_action_sequences(batch, state, self._work.budget.particles)

    def controller(
        self, spread: float, kind: Literal["icem", "white", "cem"], elites: float, mean: bool
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Warm-started as its agent is. Its iCEM takes coloured or white noise, and its CEM has no `spread`."""
        budget, bounds = self._work.budget, (-self._bound, self._bound)
        size, plan = (budget.iterations, elites, budget.samples), torch.zeros(budget.steps, ACTIONS)
        if kind == "cem":
            optimizer = CEMOptimizer(*size, *bounds, 0.1, "cpu", mean, clipped_normal=True)
        else:
            optimizer = ICEMOptimizer(*size, 1.25, 2.5 * (kind == "icem"), *bounds, 0.3, 0.1, "cpu", mean)
            optimizer.initial_var[:] = (spread * BOUND) ** 2

        @torch.inference_mode()
        def control(state: np.ndarray) -> np.ndarray:
            best = optimizer.optimize(partial(self._returns, np.float32(state)), plan)
            plan[:-1] = best[1:]
            return best[0].numpy()

        return control

    @torch.no_grad()
    def states(self, batch: Tensor, noise: np.ndarray) -> Tensor:
        """Its networks' (members, steps, state, samples) rollouts, under given (members, steps, state) noise."""
        state = torch.tensor(self._work.start, device=self._device).expand(MEMBERS, batch.shape[-1], -1)
        draws, states = torch.tensor(noise, device=self._device), []
        for step, action in enumerate(batch.to(self._device)):
            inputs = torch.cat([state, action.T.expand(MEMBERS, -1, -1)], dim=2)
            mean, log_variance = self._networks(inputs, use_propagation=False)
            states.append(state := state + mean + (0.5 * log_variance).exp() * draws[:, step, None])
        return torch.stack(states, dim=1).mT
