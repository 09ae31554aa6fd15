"""The planner's own look at the gate's tube, so that in normal work the gate has nothing to veto."""

from collections.abc import Container

import numpy as np

from surehand.kernels.actuator import ramped
from surehand.kernels.follow import CHANGE_SHARE
from surehand.messages import JOINTS, ArmState, Array, Reason
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.models.forecaster import stopping_actions
from surehand.safety.space import ADMITTED, Finding
from surehand.safety.tube import TubeCheck

BOUND_HEADROOM = 1.25  # the gate's multiplier may rise before it sees the proposal
VETOES = frozenset(Reason) - ADMITTED
SHARES = (1.0, 0.7, 0.45, 0.25, 0.1, 0.03)  # of the way from braking to the wanted action


def shielded(
    check: TubeCheck,
    model: WorldModel,
    state: ArmState,
    wanted: Array,
    bound: float,
    speed_cap: Array,
    heeded: Container[Reason] = VETOES,
) -> tuple[Array, Finding | None]:
    """The action nearest the wanted one, towards braking, that the gate would not veto for a heeded reason, and why."""
    arm = check.space.arm
    acceleration, period, _ = arm.actuator
    ramp = arm.in_flight(state)[1]
    braking = ramped(ramp, np.zeros(JOINTS), acceleration, CHANGE_SHARE * period)[1]
    obstacle = None
    for share in SHARES:
        action = braking + share * (wanted - braking)
        future = model.predict(state_blocks(state), stopping_actions(arm, state, action))
        finding = check.judge(check.build(state, action, future, BOUND_HEADROOM * bound), speed_cap)
        if finding.reason not in heeded:
            return action, obstacle
        obstacle = obstacle or finding
    return np.zeros(JOINTS), obstacle
