"""Chooses the arm's exercise by expected free energy, so that it goes where the model has most to learn."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from surehand.messages import JOINTS, ArmState, Array, Verdict
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.planning.curiosity import model_doubt
from surehand.planning.free_energy import Doubt, expected_free_energy
from surehand.planning.objective import Rollouts
from surehand.planning.optimizers import Optimizer
from surehand.robot.arm import Arm

BURST, BURSTS_AHEAD = 0.12, 6  # s for which a velocity is held
SAMPLES, ITERATIONS = 64, 2
LEAST_SHARE = 0.02  # of the speed, after vetoes
SHARPNESS = 1e4  # nats for each rad outside the box; inside it the preference is flat


@dataclass(frozen=True)
class Playground:
    """A box of poses that is clear of the scene."""

    arm: Arm
    home: Array
    amplitude: float  # rad to each side
    epoch: int  # the gate's, when the box was checked


class Explorer:
    """A policy that stays in a playground. Without a `model`, every plan that does so is as good as another."""

    def __init__(self, ground: Playground, worth: Callable[[Doubt], Array] = attrgetter("novelty")) -> None:
        self.model: WorldModel | None = None
        self.ground, self._worth, arm = ground, worth, ground.arm
        self._ticks, self._random = arm.settings.ticks(BURST), np.random.default_rng(arm.settings.seed)
        self._optimizer = Optimizer("cem", 1, SAMPLES, ITERATIONS, arm.settings.seed)
        self._velocity, self._until = np.zeros(JOINTS), 0
        self._share, self._vetoed = 1.0, False

    def velocity(self, state: ArmState, verdict: Verdict) -> Array:
        """The joint velocity to ask for at a tick."""
        self._vetoed |= not verdict.admitted
        if state.tick >= self._until:
            # What was vetoed would be chosen again, as it is still unknown. A slower arm has a narrower tube.
            self._share = max(self._share / 2, LEAST_SHARE) if self._vetoed else min(2 * self._share, 1.0)
            wanted = self._plan(state, verdict.speed_cap, homeward=self._vetoed)
            self._velocity, self._until, self._vetoed = self._share * wanted, state.tick + self._ticks, False
        return self._velocity

    def _plan(self, state: ArmState, speed_cap: Array, homeward: bool) -> Array:
        arm, home, amplitude = self.ground.arm, self.ground.home, self.ground.amplitude
        cap = np.minimum(speed_cap, amplitude / BURST).astype(np.float32)[:, None]
        if homeward:
            return np.clip((home - state.position) / BURST, -cap[:, 0], cap[:, 0])
        ahead = self._ticks * BURSTS_AHEAD
        # The prior says where the arm goes, as a model of a few seconds' data may say anything.
        paths = _rollouts(WorldModel.prior(arm), state, ahead)
        believed = _rollouts(self.model, state, ahead) if self.model else None

        def free_energy(batch: Tensor) -> Tensor:
            bursts = batch.clamp_(-1, 1).numpy().reshape(BURSTS_AHEAD, JOINTS, SAMPLES) * cap
            actions = bursts.repeat(self._ticks, axis=0)
            offsets = np.abs(paths(actions)[0, :, :JOINTS] - home[:, None])
            outside = np.maximum(offsets - amplitude, 0).sum(axis=1).mean(axis=0)
            if self.model and believed:
                information = self._worth(model_doubt(arm, self.model, believed(actions)[0], actions))
            else:
                information = 1e-3 * self._random.random(SAMPLES)
            return torch.from_numpy(expected_free_energy(outside, SHARPNESS, information))

        still = torch.zeros(1, BURSTS_AHEAD * JOINTS)
        back = np.tile((home - state.position) / (cap[:, 0] * BURST * BURSTS_AHEAD), (1, BURSTS_AHEAD))
        result = self._optimizer.minimise(free_energy, still, still + 0.8, torch.tensor(back).float()[..., None])
        return result.best[0, :JOINTS].numpy() * cap[:, 0].astype(float)


def _rollouts(model: WorldModel, state: ArmState, steps: int) -> Rollouts:
    rollouts = Rollouts(model.dynamics, model.particles("posterior")[:1], model.state_size, steps, SAMPLES)
    rollouts.start[:] = model.roll_members(state_blocks(state), state.applied[None])[0][0].T
    return rollouts
