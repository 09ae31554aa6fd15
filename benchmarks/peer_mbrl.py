"""mbrl's side: PETS's planner, on the same networks."""

from types import SimpleNamespace

import numpy as np
import torch
from mbrl.models import GaussianMLP, ModelEnv, OneDTransitionRewardModel
from mbrl.planning import CEMOptimizer
from torch import Tensor

from benchmarks.workloads import ACTIONS, MEMBERS, OBSERVED, SPREAD, Regulating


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
        bound = np.full((budget.steps, ACTIONS), 2 * SPREAD)
        # The clipped normal is the quicker of its two samplers.
        self._optimizer = CEMOptimizer(
            budget.iterations, 0.1, budget.samples, -bound, bound, 0.1, device, clipped_normal=True
        )

    @torch.inference_mode()
    def __call__(self) -> Tensor:
        work = self._work
        return self._optimizer.optimize(
            lambda batch: self._environment.evaluate_action_sequences(batch, work.start, work.budget.particles),
            torch.zeros(work.budget.steps, ACTIONS, device=self._device),
        ).cpu()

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
