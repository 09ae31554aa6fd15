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
from surehand.kernels.networks import TILE
from surehand.kernels.rollout import MAX_UNITS, Dynamics, rollout
from surehand.messages import JOINTS, ArmState, Array, Prediction
from surehand.robot.arm import Arm
from surehand.robot.compliance import MAX_LEAD, TRAIL

Propagation = Literal["posterior", "point"]

STATE_SIZE, LEARNED_SIZE = 3 * JOINTS, 2 * JOINTS
MEMBERS = 5  # of the models that are made here
SPRING_VARIANCE = 3e-4**2  # rad² for each tick of a window: the compliant prior knows no load or friction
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


def tiled(weight: Floats, bias: Floats) -> Floats:
    """A layer's (members, inputs, outputs) weights and (members, outputs) biases, as its part of `Dynamics.weights`."""
    rows = np.pad(np.concatenate([bias[:, None], weight], axis=1), ((0, 0), (0, 0), (0, -bias.shape[1] % TILE)))
    return rows.reshape(*rows.shape[:2], -1, TILE).swapaxes(1, 2).reshape(len(rows), -1).astype(np.float32)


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

    def _roll_lanes(self, states: Array, actions: Array) -> tuple[Floats, Floats]:
        """From up to WIDTH states under (n, steps, 7) actions: each member's (members, steps, state, n) mean states,
        and the (members, steps, 14, n) variance of each step."""
        (count, steps, _), particles = actions.shape, self.particles("posterior")
        start, batch = np.empty((self.state_size, WIDTH), np.float32), np.empty((steps, JOINTS, WIDTH), np.float32)
        lanes = np.arange(WIDTH) % count
        start[:], batch[:] = states.reshape(count, -1)[lanes, : self.state_size].T, actions[lanes].transpose(1, 2, 0)
        rolled = np.empty((len(particles), steps, self.state_size, WIDTH), np.float32)
        variances = np.empty((len(particles), steps, LEARNED_SIZE, WIDTH), np.float32)
        variances[..., :count] = 0
        variances[:, : len(self._unlearned)] = self._unlearned[:steps]  # a learned model overwrites them
        noise = np.zeros((len(particles), steps, LEARNED_SIZE), np.float32)
        self.roll(self.dynamics, start, batch, particles, noise, rolled, variances)
        return rolled[..., :count], variances[..., :count]

    def roll_members(self, state: Array, actions: Array) -> tuple[Array, Array]:
        """Each member's mean (members, steps, state) states and the (members, steps, 14) variance of each step."""
        states, variances = self._roll_lanes(state[None], actions[None])
        return states[..., 0].astype(float), variances[..., 0].astype(float)

    def predict(self, state: Array, actions: Array) -> Prediction:
        """Joint positions under (steps, 7) actions from `state_blocks`. Nothing is sampled.

        The aleatoric variance sums the steps' own; the epistemic one is the variance between the members.
        """
        return self.predict_each([state], [actions])[0]

    def predict_each(self, states: Sequence[Array], actions: Sequence[Array]) -> list[Prediction]:
        """As `predict`, for actions of one length. WIDTH predictions cost little more than one."""
        predictions: list[Prediction] = []
        for first in range(0, len(states), WIDTH):
            part = slice(first, first + WIDTH)
            positions, variances = (
                each[:, :, :JOINTS].transpose(0, 3, 1, 2).astype(float, order="C")
                for each in self._roll_lanes(np.array(states[part]), np.array(actions[part]))
            )
            means, aleatoric = positions.mean(axis=0), variances.mean(axis=0).cumsum(axis=1)
            predictions += map(Prediction, actions[part], means, aleatoric, np.square(positions - means).mean(axis=0))
        return predictions

    def predict_windows(self, windows: Sequence[Window]) -> list[Prediction]:
        """What it makes of each, under the commands that were applied."""
        return self.predict_each([state_blocks(each.start) for each in windows], [each.actions for each in windows])
