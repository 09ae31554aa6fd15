"""Step 1 of the gate: how wrong the model was over a window, in its own standard deviations."""

import numpy as np

from surehand.estimation.history import Window
from surehand.messages import ArmState, Array, Prediction

SIGMA_FLOOR = 4e-5  # rad
# A command that acts a little early or late shifts the arm by its change of speed, however good the model.
TIMING_FLOOR = 5e-4  # s
MOVING_SPEED = 0.005  # rad/s: a window with no faster command is one of standing still


def sigma(start: ArmState, prediction: Prediction, period: float) -> Array:
    """(steps, 7) standard deviations, rad: the state's, the model's two, and the floor."""
    velocity = np.diff(prediction.mean, axis=0, prepend=start.position[None]) / period
    change = np.maximum.accumulate(np.abs(velocity - start.velocity).max(axis=1))
    floor = SIGMA_FLOOR**2 + (TIMING_FLOOR * change[:, None]) ** 2
    return np.sqrt(start.covariance[:, 0, 0] + prediction.aleatoric + prediction.epistemic + floor)


def score(window: Window, prediction: Prediction, period: float) -> float:
    """The largest |error| / σ over the window's steps and joints."""
    return float((np.abs(window.positions - prediction.mean) / sigma(window.start, prediction, period)).max())


def is_moving(window: Window) -> bool:
    return bool(max(np.abs(window.actions).max(), np.abs(window.start.ramp).max()) > MOVING_SPEED)
