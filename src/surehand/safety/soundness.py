"""Step 5 of the gate: whether a state and a forecast are fit to be judged at all."""

import math

import numpy as np

from surehand.messages import ArmState, Array, Forecast, Prediction
from surehand.models.forecaster import stopping_actions
from surehand.robot.arm import Arm


def unsoundness(arm: Arm, state: ArmState, forecast: Forecast) -> str:
    """What is not finite, or does not belong together; empty if nothing."""
    action = forecast.proposal.action
    if not _is_finite(state):
        return "the state is not finite"
    if not np.isfinite(action).all():
        return "the proposed action is not finite"
    if not is_sound(forecast.future, stopping_actions(arm, state, action)):
        return "the forecast is not finite, or is for other actions"
    # Such a window cannot be scored, so the model would go on unwatched.
    if len(forecast.past.actions) and not is_sound(forecast.past, forecast.past.actions):
        return "the prediction of the last window is not finite"
    return ""


def is_sound(prediction: Prediction, actions: Array) -> bool:
    """Whether a prediction is for these (steps, 7) actions, and finite, with no negative variance."""
    parts = (prediction.mean, prediction.aleatoric, prediction.epistemic)
    return (
        np.array_equal(prediction.actions, actions)
        and all(part.shape == actions.shape for part in parts)
        and bool(np.isfinite(parts).all() and np.min(parts[1:]) >= 0)
    )


def _is_finite(state: ArmState) -> bool:
    values = (state.position, state.velocity, state.ramp, state.applied, state.lead, state.external_torque)
    return bool(
        np.isfinite(values).all()
        and math.isfinite(state.payload)
        and all(np.isfinite(each.pose).all() for each in state.objects)
        and np.isfinite(state.covariance).all()
        and (state.covariance[:, 0, 0] >= 0).all()
    )
