"""An undeclared load: a quick weighing for the gate, and a Gaussian belief about its mass and first moment."""

import numpy as np

from surehand.kernels.load import weight_regressors
from surehand.messages import JOINTS, LOAD_SIZE, Array
from surehand.robot.arm import Arm

PRIOR_PRECISION = np.diag(np.array([1.0, 0.1, 0.1, 0.1]) ** -2)  # from deviations in kg and kg m
TORQUE_ERROR, ERROR_TIME = np.array([0.5, 0.5, 0.5, 0.5, 0.15, 0.15, 0.15]), 0.1  # N m, and how long one lasts in s
MEMORY, PAYLOAD_MEMORY = 20.0, 0.3  # s
NEW_LOAD, NEW_LOAD_TIME = 0.25, 0.3  # kg unexplained, over s, that start the belief afresh


def torque_noise(interval: float) -> Array:
    """(7,) standard deviations, N m, of torques that are sampled `interval` s apart, as if they were independent."""
    return TORQUE_ERROR * np.sqrt(max(1.0, ERROR_TIME / interval))


class PayloadFit:
    """The mass at the TCP that best explains the last moments' torques, by least squares.

    The gate's torque check cannot use the belief, which lags a new load and then starts afresh from no mass at all.
    """

    def __init__(self, period: float) -> None:
        self._kept = 1 - period / PAYLOAD_MEMORY
        self._sums: Array = np.array([0.0, 1e-3])

    def update(self, external: Array, kilogram: Array) -> None:
        """Take in (7,) external torques, and those that 1 kg at the TCP would give in this motion, N m."""
        self._sums *= self._kept
        self._sums += kilogram @ external, kilogram @ kilogram + 1e-3

    @property
    def mass(self) -> float:
        """In kg."""
        return float(self._sums[0] / self._sums[1])


class LoadFilter:
    """Bayesian linear regression that forgets. A moment along gravity shows in no joint, so the hand must tilt."""

    def __init__(self, arm: Arm) -> None:
        self._arm, self._noise = arm, torque_noise(arm.settings.period)
        weight_regressors(arm.chain, np.zeros((1, JOINTS)))  # compiles before the first tick
        self.forget()

    def forget(self) -> None:
        self.mean, self.covariance = np.zeros(LOAD_SIZE), np.linalg.inv(PRIOR_PRECISION)
        self._evidence, self._unexplained = np.zeros((LOAD_SIZE, LOAD_SIZE + 1)), 0.0

    def update(self, position: Array, external: Array, kilogram: Array, doubt: Array) -> None:
        """Take in external torques, those that 1 kg at the TCP would give in this motion, and the further standard
        deviation that the motion gives them. All are (7,), in N m."""
        period = self._arm.settings.period
        rows = np.column_stack([kilogram, weight_regressors(self._arm.chain, position[None])[0, :, 1:], external])
        rows /= np.hypot(self._noise, doubt)[:, None]
        self._evidence = (1 - period / MEMORY) * self._evidence + rows[:, :-1].T @ rows
        self.covariance = np.linalg.inv(PRIOR_PRECISION + self._evidence[:, :-1])
        self.mean = self.covariance @ self._evidence[:, -1]
        unexplained = rows[:, 0] @ (rows[:, -1] - rows[:, :-1] @ self.mean) / (rows[:, 0] @ rows[:, 0] + 1)
        self._unexplained += (unexplained - self._unexplained) * period / NEW_LOAD_TIME
        if abs(self._unexplained) > NEW_LOAD:
            self.forget()
