"""Chooses the arm's exercise by expected free energy, so that it goes where the model has most to learn."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from surehand.learning.belief import ERROR_TIME, Belief
from surehand.messages import JOINTS, ArmState, Array, Verdict
from surehand.models.basis import pack_basis
from surehand.models.ensemble import LEARNED_SIZE, STATE_SIZE, WorldModel, prior_step, state_blocks
from surehand.planning.free_energy import Doubt, expected_free_energy
from surehand.planning.objective import Rollouts
from surehand.planning.optimizers import Optimizer
from surehand.robot.arm import Arm

BURST = 0.12  # s for which a velocity is held
HOLDS = (3, 3, 4, 4)  # bursts for which a plan's noise holds. With less foresight the arm dwells in a corner.
GLANCE = 2  # bursts between the steps of a plan whose information is counted
SAMPLES, ITERATIONS = 64, 2
SPREAD, PERSISTENCE = 1.6, 2.0  # of the speed cap, and of the last plan: most candidates are at full speed
RAMP_TIMES = (0.15, 0.24)  # s to reach the speed cap: the least that is allowed for, and the most that the box allows
LEAST_SHARE = 0.02  # of the speed, after vetoes
SHARPNESS = 30.0  # nats for each rad outside the box; inside it the preference is flat


@dataclass(frozen=True)
class Playground:
    """A box of poses that is clear of the scene."""

    arm: Arm
    home: Array
    amplitude: float  # rad to each side
    epoch: int  # the gate's, when the box was checked


class Explorer:
    """A policy that stays in a playground. Until it has a belief, it draws each burst at random."""

    def __init__(self, ground: Playground, worth: Callable[[Doubt], Array] = attrgetter("novelty")) -> None:
        self.ground, self._worth, arm = ground, worth, ground.arm
        self._belief: Belief | None = None
        self._model = self._prior = WorldModel.prior(arm)
        self._ticks, self._random = arm.settings.ticks(BURST), np.random.default_rng(arm.settings.seed)
        held = np.eye(len(HOLDS)).repeat(HOLDS, axis=0)
        self._optimizer = Optimizer("cem", len(held), SAMPLES, ITERATIONS, arm.settings.seed, basis=held)
        self._bursts = np.zeros((len(held), JOINTS), np.float32)  # the last plan, in shares of the speed cap
        self._velocity, self._until = np.zeros(JOINTS), 0
        self._share, self._vetoed, self._retreating = 1.0, False, False

    def believe(self, belief: Belief) -> None:
        """From now on the explorer narrows this belief as it goes."""
        self._belief, arm = belief, self.ground.arm
        if arm.settings.compliant:  # a stiff arm goes where the prior says
            mean = pack_basis(belief.basis(members=1), arm.actuator)
            self._model = WorldModel(mean, arm.actuator, "belief").in_mode_of(arm)

    def velocity(self, state: ArmState, verdict: Verdict) -> Array:
        """The joint velocity to ask for at a tick."""
        self._vetoed |= not verdict.admitted
        if self._belief and state.tick % self.ground.arm.settings.ticks(ERROR_TIME) == 0:
            blocks = state_blocks(state).reshape(1, -1)[:, : self._prior.state_size]
            self._belief.visit(prior_step(self._prior.dynamics, blocks, state.applied[None])[1][0])
        if state.tick >= self._until:
            # What was vetoed is still unknown, and would be chosen again. If the way home is vetoed too, the arm
            # slows down, which narrows its tube.
            change = 2.0 if not self._vetoed else 0.5 if self._retreating else 1.0
            self._share = min(max(change * self._share, LEAST_SHARE), 1.0)
            self._retreating, self._vetoed, self._until = self._vetoed, False, state.tick + self._ticks
            cap = np.minimum(verdict.speed_cap, RAMP_TIMES[1] * self.ground.arm.actuator.acceleration)
            homeward = np.clip((self.ground.home - state.position) / BURST, -cap, cap)
            self._velocity = self._share * (homeward if self._retreating else cap * self._choose(state, cap[:, None]))
        return self._velocity

    def _keep_inside(self, bursts: Array, state: ArmState, cap: Array) -> Array:
        """Clip (bursts, 7, samples) shares of a (7, 1) speed cap, in place. Left to its price, the box would choose
        the plan, as few candidates keep seven joints inside it."""
        # All joints ramp together, so one that stops while the slowest turns round coasts for this long.
        ramp_time = max(RAMP_TIMES[0], *cap[:, 0] / self.ground.arm.actuator.acceleration)
        offset = (state.position + ramp_time * state.velocity - self.ground.home)[:, None]
        for burst in bursts:
            gaps = np.array([-self.ground.amplitude - offset, self.ground.amplitude - offset])
            burst[:] = burst.clip(*gaps / (ramp_time * cap)).clip(-1, 1)
            offset = offset + BURST * cap * burst
        return bursts

    def _random_burst(self) -> Array:
        return self._random.uniform(-1, 1, JOINTS)

    def _choose(self, state: ArmState, cap: Array) -> Array:
        """The next burst, in shares of a (7, 1) speed cap."""
        if not (belief := self._belief):
            return self._keep_inside(self._random_burst()[None, :, None], state, cap).ravel()
        model, steps = self._model, self._ticks * len(self._bursts)
        rollouts = Rollouts(model.dynamics, model.particles("point"), model.state_size, steps, SAMPLES)
        rollouts.start[:] = model.step_members(state_blocks(state), state.applied)[0, :, None]
        glances = np.arange(self._ticks // 2, steps - 1, GLANCE * self._ticks)

        def free_energy(batch: Array) -> Array:
            bursts = cap * self._keep_inside(batch, state, cap)
            states = rollouts(bursts.astype(np.float32).repeat(self._ticks, axis=0))[0]
            outside = np.maximum(np.abs(states[:, :JOINTS] - self.ground.home[:, None]) - self.ground.amplitude, 0)
            inputs = np.hstack([states[glances], states[glances + 1, LEARNED_SIZE:STATE_SIZE]])
            information = self._worth(belief.doubt(inputs.transpose(2, 0, 1)))
            return expected_free_energy(outside.sum(axis=1).mean(axis=0), SHARPNESS, information)

        rest = np.vstack([self._bursts[1:], self._bursts[-1:]])
        spread = np.full_like(rest, SPREAD)
        self._bursts = self._optimizer.minimise(free_energy, PERSISTENCE * rest, spread, rest[..., None]).best
        return self._bursts[0].astype(float)
