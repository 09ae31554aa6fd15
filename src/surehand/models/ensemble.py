"""The world model: the actuator's physics plus a probabilistic ensemble, run by the fused kernel.

The arm's state is 21 numbers: the blocks `position`, `velocity` and `ramp`, seven each. The ensemble adds a
residual to the first two. The compliant mode has a fourth block, `target`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from surehand.estimation.history import Window
from surehand.kernels.actuator import Actuator
from surehand.kernels.lanes import WIDTH, Floats, padded
from surehand.kernels.networks import MAX_UNITS, TILE
from surehand.kernels.predictions import position_moments
from surehand.kernels.rollout import Dynamics, rollout
from surehand.kernels.weights import tiled, unit_rows
from surehand.messages import JOINTS, ArmState, Array, Prediction
from surehand.robot.arm import Arm
from surehand.robot.compliance import MAX_LEAD, TRAIL

Propagation = Literal["posterior", "point"]

STATE_SIZE, LEARNED_SIZE = 3 * JOINTS, 2 * JOINTS
MEMBERS = 5  # of the models that are made here
SPRING_VARIANCE = 3e-4**2  # rad² for each tick of a window: the compliant prior knows no load or friction
FEW = 4  # predictions, up to which it is quicker to give each member a lane of its own
ONE_PARTICLE = np.array([[0, 1]])
NO_VARIANCES = np.empty((0, 0, 0, 0), np.float32)


@dataclass(frozen=True)
class Networks:
    """An ensemble in plain units, with its input and output scaling folded into the weights."""

    layers: Sequence[tuple[Floats, Floats]]  # (members, inputs, outputs) weights and (members, outputs) biases
    variance_range: Floats  # (2, learned): the least and the greatest variance of a step


def state_blocks(state: ArmState) -> Array:
    """(4, 7): position, velocity, ramp and target. Only the compliant mode reads the last."""
    return np.array([state.position, state.velocity, state.ramp, state.position + state.lead])


def state_size(arm: Arm) -> int:
    return STATE_SIZE + JOINTS * arm.settings.compliant


def pack(networks: Networks | None, actuator: Actuator | None) -> Dynamics:
    """A model for the kernel. Without networks it is the prior alone; without an actuator, the networks alone."""
    weights, sizes, variance_range = np.zeros((0, 0)), [0], np.zeros((2, 0))
    if networks:
        tiles, sizes = [], [networks.layers[0][0].shape[1]]
        for weight, bias in networks.layers:
            tiles.append(tiled(np.pad(weight, ((0, 0), (0, sizes[-1] - weight.shape[1]), (0, 0))), bias))
            sizes.append(bias.shape[1] + -bias.shape[1] % TILE)
        if max(sizes) > MAX_UNITS:
            raise ValueError(f"a layer has {max(sizes)} units, and the limit is {MAX_UNITS}")
        weights = np.concatenate(tiles, axis=1)
        variance_range = np.array([networks.variance_range[0], 1 / networks.variance_range[1]])
    acceleration, period, lag = actuator or (np.empty(0), 0.0, 0.0)
    return Dynamics(
        np.ascontiguousarray(weights, np.float32),
        np.array(sizes),
        variance_range.astype(np.float32),
        acceleration.astype(np.float32),
        float(period),
        float(lag),
    )


def prior_step(dynamics: Dynamics, states: Array, actions: Array) -> tuple[Floats, Array]:
    """Where the prior alone takes (n, state) states under (n, 7) actions, and the (n, state + 7) inputs of a
    residual: each state, and the velocity that the ramp reaches."""
    count, size = states.shape
    start, batch = np.zeros((size, padded(count)), np.float32), np.zeros((1, JOINTS, padded(count)), np.float32)
    start[:, :count], batch[0, :, :count] = states.T, actions.T
    after = np.empty((1, 1, *start.shape), np.float32)
    rollout(dynamics, start, batch, np.array([[0, 0]]), start[None, :1], after, NO_VARIANCES)
    expected = after[0, 0, :, :count].T
    return expected, np.hstack([states, expected[:, LEARNED_SIZE:STATE_SIZE]])


class WorldModel:
    """Predicts the arm: without networks, by the prior alone. `hash` names it in forecasts and calibrations."""

    is_fused = True  # `roll` is the kernel, which can take a part of the samples

    def __init__(self, networks: Networks | Dynamics | None, actuator: Actuator, content_hash: str) -> None:
        self.hash = content_hash
        self.dynamics = networks if isinstance(networks, Dynamics) else pack(networks, actuator)
        self.members = len(self.dynamics.weights)
        self._rows = unit_rows(self.dynamics)
        self.state_size, self._unlearned = STATE_SIZE, np.empty((0, 1, 1))

    @staticmethod
    def prior(arm: Arm) -> "WorldModel":
        return WorldModel(None, arm.actuator, f"{arm.settings.control_mode} prior").in_mode_of(arm)

    def in_mode_of(self, arm: Arm) -> Self:
        """Take the prior and the state of an arm's control mode."""
        if arm.settings.compliant:
            self.dynamics = self.dynamics._replace(
                spring=np.ascontiguousarray(arm.spring, np.float32), max_lead=MAX_LEAD
            )
            settling = min(arm.settings.ticks(2 * TRAIL), arm.window)  # then a spring's error stops growing
            self.state_size = state_size(arm)
            self._unlearned = np.full((settling, 1, 1), SPRING_VARIANCE * arm.window / settling)
        return self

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
        """As `kernels.rollout.rollout`. Planner and forecasts both go through this."""
        rollout(dynamics, start, actions, members, noise, states, variances)

    def particles(self, propagation: Propagation) -> Any:
        """For each particle, the range of members whose mean it follows."""
        if propagation == "point" or not self.members:
            return np.array([[0, self.members]])
        return np.array([[member, member + 1] for member in range(self.members)])

    def _roll_lanes(self, states: Array, actions: Array) -> tuple[Floats, Floats, int]:
        """From a few states under (n, steps, 7) actions: `roll`'s mean states and variances, and how many samples each
        state has. Its members are those samples of every particle."""
        count, steps, _ = actions.shape
        if len(self._rows) and count <= FEW:
            dynamics = self.dynamics._replace(rows=self._rows, used=count * self.members)
            particles, lanes_each = ONE_PARTICLE, self.members
        else:
            dynamics, particles, lanes_each = self.dynamics, self.particles("posterior"), 1
        used, samples = count * lanes_each, padded(count * lanes_each)
        start, batch = np.zeros((self.state_size, samples), np.float32), np.zeros((steps, JOINTS, samples), np.float32)
        start[:, :used] = states.reshape(count, -1)[:, : self.state_size].repeat(lanes_each, axis=0).T
        batch[..., :used] = actions.repeat(lanes_each, axis=0).transpose(1, 2, 0)
        rolled = np.empty((len(particles), steps, self.state_size, samples), np.float32)
        variances = np.empty((len(particles), steps, LEARNED_SIZE, samples), np.float32)
        variances[..., :used] = 0
        variances[:, : len(self._unlearned)] = self._unlearned[:steps]  # a learned model overwrites them
        noise = np.zeros((len(particles), steps, LEARNED_SIZE), np.float32)
        self.roll(dynamics, start, batch, particles, noise, rolled, variances)
        return rolled, variances, lanes_each

    def step_members(self, state: Array, action: Array) -> Array:
        """Each member's mean (members, state) state after one (7,) action."""
        states, _, lanes_each = self._roll_lanes(state[None], action[None, None])
        return states[:, 0, :, :lanes_each].swapaxes(1, 2).reshape(-1, self.state_size).astype(float)

    def predict(self, state: Array, actions: Array) -> Prediction:
        """Joint positions under (steps, 7) actions from `state_blocks`. Nothing is sampled.

        The aleatoric variance sums the steps' own; the epistemic one is the variance between the members.
        """
        return self.predict_each([state], [actions])[0]

    def predict_each(self, states: Sequence[Array], actions: Sequence[Array]) -> list[Prediction]:
        """As `predict`, for actions of one length. Many together cost far less each."""
        predictions: list[Prediction] = []
        for first in range(0, len(states), WIDTH):
            starts, inputs = np.array(states[first : first + WIDTH]), np.array(actions[first : first + WIDTH])
            rolled, variances, lanes_each = self._roll_lanes(starts, inputs)
            moments = position_moments(rolled, variances, len(starts), lanes_each)
            predictions += (Prediction(each, *moment) for each, moment in zip(inputs, moments, strict=True))
        return predictions

    def predict_windows(self, windows: Sequence[Window]) -> list[Prediction]:
        """What it makes of each, under the commands that were applied."""
        return self.predict_each([state_blocks(each.start) for each in windows], [each.actions for each in windows])
