"""A user's own cost term, in torch."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from surehand.errors import InputError
from surehand.kernels.kinematics import tcp_poses
from surehand.messages import JOINTS
from surehand.planning.arrays import Values
from surehand.robot.arm import Arm


@dataclass
class Candidates:
    """One batch of plans, as a cost sees it. Samples are the last axis."""

    arm: Arm
    actions: Tensor  # (steps, 7, samples), rad/s
    states: Tensor  # (particles, steps, 21, samples): positions, velocities and the actuator's ramp

    @cached_property
    def tcp(self) -> Tensor:
        """(steps, 3, 4, samples) poses of the particles' mean: the rotation, then the position in m."""
        positions = self.states[:, :, :JOINTS].mean(0).transpose(1, 2)
        poses = tcp_poses(self.arm.chain, np.ascontiguousarray(positions.reshape(-1, JOINTS).cpu(), float))
        return torch.from_numpy(poses).to(self.states).view(*positions.shape[:2], 3, 4).permute(0, 2, 3, 1)


@cache
def load_cost(name: str) -> Callable[[Arm, Values, Values], Values]:
    """The function that `FILE.py:FUNCTION` names, from a search's actions and states to a cost for each sample."""
    file, _, function_name = name.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"planner.cost: expected FILE.py:FUNCTION, and there is no file {file!r}")
    if not callable(function := runpy.run_path(file).get(function_name)):
        raise InputError(f"planner.cost: {file} has no function {function_name!r}")

    @torch.inference_mode()
    def checked(arm: Arm, actions: Values, states: Values) -> Values:
        costs, shape = function(Candidates(arm, torch.as_tensor(actions), torch.as_tensor(states))), actions.shape[-1:]
        if not isinstance(costs, Tensor) or costs.shape != shape:
            raise InputError(f"planner.cost: {function_name} must return a tensor of shape {tuple(shape)}")
        return costs.float().numpy(force=True) if isinstance(actions, np.ndarray) else costs.float()

    return checked
