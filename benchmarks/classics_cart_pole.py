"""PILCO's simulated cart-pole as a Gymnasium environment, and what counts as solving it."""

from typing import Any

import gymnasium
import numpy as np

from surehand.gym import Saturating, Trial
from surehand.messages import Array

CART, POLE, LENGTH, FRICTION, GRAVITY = 0.5, 0.5, 0.5, 0.1, 9.82  # kg, kg, m, N s/m, m/s²
FORCE, PERIOD, SUBSTEPS = 10.0, 0.1, 10  # N, s, of Runge-Kutta
START_DEVIATION, NOISE, WIDTH = 0.1, 0.01, 0.25
ANGLE = 3  # its index in an observation
NEAR, HELD_STEPS = 0.1, 10  # m of the tip from upright, at the end of a trial

# The tip is at (x + l sin θ, −l cos θ), and an agent's state is an observation followed by sin θ and cos θ.
COST = Saturating([0, LENGTH], WIDTH, [[1, 0, 0, 0, LENGTH, 0], [0, 0, 0, 0, 0, -LENGTH]])


def rates(state: Array, force: float) -> Array:
    """By Lagrange's equations, for a uniform pole."""
    _, velocity, spin, angle = state
    moment = POLE * LENGTH / 2
    inertia = [[CART + POLE, moment * np.cos(angle)], [moment * np.cos(angle), POLE * LENGTH**2 / 3]]
    efforts = [force - FRICTION * velocity + moment * spin**2 * np.sin(angle), -moment * GRAVITY * np.sin(angle)]
    return np.array([velocity, *np.linalg.solve(inertia, efforts), spin])


class CartPole(gymnasium.Env):
    """It shows the cart's position and velocity, and the pole's angular velocity and its angle from hanging."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = gymnasium.spaces.Box(-FORCE, FORCE, (1,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.np_random.normal(0, START_DEVIATION, 4)
        return self.np_random.normal(self._state, NOISE), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        force, step = float(np.clip(action[0], -FORCE, FORCE)), PERIOD / SUBSTEPS
        for _ in range(SUBSTEPS):
            slopes = [rates(self._state, force)]
            for share in (0.5, 0.5, 1.0):
                slopes.append(rates(self._state + share * step * slopes[-1], force))
            self._state = self._state + step * np.average(slopes, axis=0, weights=[1, 2, 2, 1])
        position, angle = self._state[[0, ANGLE]]
        distance = np.hypot(position + LENGTH * np.sin(angle), LENGTH + LENGTH * np.cos(angle))
        reward = np.exp(-0.5 * (distance / WIDTH) ** 2) - 1
        return self.np_random.normal(self._state, NOISE), reward, False, False, {"distance": distance}


def balanced(trial: Trial) -> bool:
    """Judged on the true state, which no agent sees."""
    return len(trial.infos) >= HELD_STEPS and all(info["distance"] < NEAR for info in trial.infos[-HELD_STEPS:])
