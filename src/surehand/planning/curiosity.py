"""What the arm's plans would teach: about its model, and about its load."""

import numpy as np

from surehand.estimation.load import torque_noise
from surehand.kernels.lanes import Floats
from surehand.kernels.load import weight_regressors
from surehand.messages import JOINTS, LOAD_SIZE, ArmState, Array
from surehand.models.ensemble import WorldModel
from surehand.planning.free_energy import Doubt, salience
from surehand.robot.arm import Arm

GLANCE = 0.08  # s between the steps of a plan that are looked at; closer ones tell the same


def _glances(arm: Arm) -> slice:
    return slice(None, None, arm.settings.ticks(GLANCE))


def model_doubt(arm: Arm, model: WorldModel, states: Floats, actions: Floats) -> Doubt:
    """Along the (steps, state, samples) states that (steps, 7, samples) actions lead to."""
    glances = _glances(arm)
    return Doubt.along(model.dynamics, model.members, states[:-1][glances], actions[1:][glances], model.roll)


def load_salience(arm: Arm, state: ArmState, states: Floats) -> Array:
    """(samples,) nats about the undeclared load, from its weight along (steps, state, samples) states."""
    positions = states[::-1][_glances(arm), :JOINTS].transpose(2, 0, 1)
    regressors = weight_regressors(arm.chain, np.ascontiguousarray(positions, float).reshape(-1, JOINTS))
    regressors /= torque_noise(GLANCE)[:, None]
    covariance = state.load_covariance.reshape(LOAD_SIZE, LOAD_SIZE)
    return salience(regressors.reshape(len(positions), -1, LOAD_SIZE), covariance)
