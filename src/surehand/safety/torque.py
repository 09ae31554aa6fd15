"""Whether the motors can do what an action, and the stop after it, ask of them under the load that the arm has."""

from functools import lru_cache

import numpy as np
import pinocchio as pin

from surehand.kernels.envelope import ACTION_ROW
from surehand.messages import JOINTS, Array, Reason
from surehand.robot.arm import Arm
from surehand.safety.space import Finding
from surehand.scene.obstacles import Obstacle

USABLE_SHARE = 0.93  # of the torque limits: the rest is for friction and the servo's corrections
# The ramp brakes equally hard from any speed. From a low one, a motor at its limit only makes the stop this much
# longer, s, which the envelope covers. Without that allowance a loaded arm could not move at full stretch at all.
LONGEST_LAG = 0.01


@lru_cache(maxsize=4)
def _dynamics(arm: Arm, held: Obstacle | None) -> tuple[pin.Model, pin.Model, pin.Data]:
    return arm.model_holding(held), arm.point_load(1.0), arm.model.createData()


def overload(arm: Arm, held: Obstacle | None, payload: float, path: Array, velocities: Array) -> Finding | None:
    """Check the rows of a braking envelope, with an undeclared mass in kg at the TCP. Not for two threads at once."""
    (declared, kilogram, data), (acceleration, period, _) = _dynamics(arm, held), arm.actuator
    limit, action = USABLE_SHARE * np.array(arm.spec.torque), velocities[ACTION_ROW]
    stop_time = max(np.abs(action / acceleration).max(), 1e-9)

    def torque(row: int, change: Array) -> Array:
        arguments = data, path[row], velocities[row], change
        return payload * pin.rnea(kilogram, *arguments) + pin.rnea(declared, *arguments)

    starting, stopping = (action - velocities[ACTION_ROW - 1]) / period, -action / stop_time
    for row, change, lag in (
        (ACTION_ROW, starting, 0.0),
        (ACTION_ROW + 1, stopping, LONGEST_LAG),
        (-1, stopping, LONGEST_LAG),
    ):
        if (np.abs(demand := torque(row, change)) > limit).any():
            steady = torque(row, np.zeros(JOINTS))
            excess = np.abs(steady + (demand - steady) * stop_time / (stop_time + lag)) - limit
            if excess[joint := int(excess.argmax())] > 0:
                detail = f"{arm.joint_names[joint]} would need {excess[joint]:.1f} N m more than it may use"
                return Finding(Reason.TORQUE, -excess[joint], detail)
    return None
