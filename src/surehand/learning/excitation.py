"""A policy that exercises the arm around a home pose: bursts, swerves and stops from speed."""

import numpy as np

from surehand.messages import JOINTS, ArmState, Array
from surehand.robot.arm import Arm

FULL_SPEED_CHANCE, SWERVE_CHANCE = 0.6, 0.25
CRUISE_TIME = (0.06, 0.3)  # s at speed, after the ramp


class Excitation:
    """Each burst heads for a random point within `amplitude` rad of home, and ends in a swerve or a whole stop."""

    def __init__(self, arm: Arm, home: Array, amplitude: float, seed: int) -> None:
        self.stops = 0
        self._arm, self._home, self._amplitude = arm, home, amplitude
        self._random = np.random.default_rng(seed)
        self._velocity: Array = np.zeros(JOINTS)
        self._until = 0

    def is_due(self, state: ArmState) -> bool:
        """Whether the present burst or stop is over."""
        return state.tick >= self._until

    def velocity(self, state: ArmState, speed_cap: Array) -> Array:
        """The joint velocity to ask for at a tick."""
        if self.is_due(state):
            if self._velocity.any() and self._random.random() > SWERVE_CHANCE:
                self._velocity, self._until = np.zeros(JOINTS), state.tick + self._arm.window
                self.stops += 1
            else:
                self._burst(state, speed_cap)
        return self._velocity

    def _burst(self, state: ArmState, speed_cap: Array) -> None:
        random = self._random
        direction = self._home + random.uniform(-self._amplitude, self._amplitude, JOINTS) - state.position
        share = 1.0 if random.random() < FULL_SPEED_CHANCE else random.uniform(0.05, 1)
        self._velocity = share * direction / np.abs(direction / speed_cap).max()
        ramp_time = np.abs((self._velocity - state.ramp) / self._arm.actuator.acceleration).max()
        to_the_point = np.abs(direction).max() / np.abs(self._velocity).max()  # the ramp up loses what the stop adds
        self._until = state.tick + self._arm.settings.ticks(min(ramp_time + random.uniform(*CRUISE_TIME), to_the_point))
