"""A user's torch module as the residual on the physics prior.

Its file defines `build(inputs: int) -> torch.nn.Module`. The module maps (n, inputs) to the mean, the aleatoric
variance and the epistemic variance of the prior's error over one tick, each (n, 14).
"""

import runpy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from surehand.errors import InputError
from surehand.kernels.lanes import Floats
from surehand.kernels.rollout import Dynamics
from surehand.messages import JOINTS
from surehand.models.ensemble import LEARNED_SIZE, WorldModel, prior_step, state_size
from surehand.models.process import PARTICLES, leanings
from surehand.robot.arm import Arm


class TorchModel(WorldModel):
    is_fused = False

    def __init__(self, arm: Arm, source: Path, weights: dict[str, np.ndarray], content_hash: str) -> None:
        super().__init__(None, arm.actuator, content_hash)
        self.members, self._leanings = PARTICLES, leanings(PARTICLES, LEARNED_SIZE).astype(np.float32)
        self.dynamics = self.dynamics._replace(variance_range=np.zeros((2, LEARNED_SIZE), np.float32))
        try:
            self._module = runpy.run_path(str(source))["build"](state_size(arm) + JOINTS).eval()
            self._module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
            probe = np.zeros((3, state_size(arm) + JOINTS), np.float32)
            shapes = [part.shape for part in self._residual(probe)]
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"model: {source}: {type(error).__name__}: {error}") from None
        if shapes != [(len(probe), LEARNED_SIZE)] * 3:
            raise InputError(f"model: {source}: expected a mean and two variances, each (n, 14), got {shapes}")

    @torch.inference_mode()
    def _residual(self, inputs: Floats) -> list[Floats]:
        return [part.numpy() for part in self._module(torch.from_numpy(inputs))]

    def roll(
        self,
        dynamics: Dynamics,
        start: Floats,
        actions: Floats,
        members: Any,
        noise: Floats,
        states: Floats,
        variances: Floats,
    ) -> None:
        """As the kernel. A variance below zero gives NaN, which ranks last and is vetoed."""
        particles, steps, size, samples = states.shape
        leaning = np.array([self._leanings[first:last].mean(axis=0) for first, last in members])[:, None]
        state = np.tile(start.T, (particles * samples // start.shape[1], 1))
        for step in range(steps):
            expected, inputs = prior_step(dynamics, state, np.tile(actions[step].T, (particles, 1)))
            mean, aleatoric, epistemic = (part.reshape(particles, samples, -1) for part in self._residual(inputs))
            after = expected.reshape(particles, samples, size)
            with np.errstate(invalid="ignore"):
                after[..., :LEARNED_SIZE] += (
                    mean + leaning * np.sqrt(epistemic) + noise[:, step, None] * np.sqrt(aleatoric)
                )
            states[:, step], state = after.swapaxes(1, 2), after.reshape(-1, size)
            if len(variances):
                variances[:, step] = aleatoric.swapaxes(1, 2)
