"""Step 1 of the gate: how wrong the model was over a window, in its own standard deviations."""

import numpy as np

from surehand.estimation.history import Window
from surehand.kernels.predictions import deviations
from surehand.messages import ArmState, Array, Prediction

MOVING_SPEED = 0.005  # rad/s: a window with no faster command is one of standing still


def sigma(start: ArmState, prediction: Prediction, period: float) -> Array:
    """(steps, 7) standard deviations, rad: the state's, the model's two, and the floor."""
    variances = start.covariance[:, 0, 0] + prediction.aleatoric + prediction.epistemic
    if prediction.mean.shape != variances.shape:  # the kernel checks no bounds
        raise ValueError(f"a prediction's mean is {prediction.mean.shape}, and its variances {variances.shape}")
    return deviations(start.position, start.velocity, prediction.mean, variances, period)


def score(window: Window, prediction: Prediction, period: float) -> float:
    """The largest |error| / σ over the window's steps and joints."""
    return float((np.abs(window.positions - prediction.mean) / sigma(window.start, prediction, period)).max())


def is_moving(window: Window) -> bool:
    return bool(max(np.abs(window.actions).max(), np.abs(window.start.ramp).max()) > MOVING_SPEED)
