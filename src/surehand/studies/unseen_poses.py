"""The arm's planner, sent through poses that its model has never seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surehand.errors import ErrorCode
from surehand.learning.collect import provisional
from surehand.messages import Array
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY
from surehand.studies.loaded_arm import SETTLING_TIME, Sitting
from surehand.studies.plane import Crossing

RADIUS, SWING, TOLERANCE, TIME_LIMIT = 0.12, 0.3, 0.01, 6.0  # rad, but for the last in s
CONDITIONS: dict[str, dict[str, Any]] = {
    "point estimate": {"planner.propagation": "point"},
    "posterior": {},
    "posterior, weight × 100": {"planner.weights.uncertainty": 100.0},
    "posterior, random shooting": {"planner.optimizer": "random"},
}


def _unseen(positions: Array) -> NDArray[np.bool_]:
    return np.linalg.norm(positions[:, :2] - READY[:2], axis=1) < RADIUS


def arm_crossings(sitting: Sitting) -> dict[str, Crossing]:
    """Paths are in joints 1 and 2."""
    model, crossings = sitting.ensemble(~_unseen(sitting.training[0])), {}
    for name, changes in CONDITIONS.items():
        settings = sitting.arm.settings.override({"start": (-SWING, *READY[1:]), **changes})
        with Lockstep(settings, Scene(), model, provisional(settings, model)) as stack:
            for _ in range(settings.ticks(SETTLING_TIME)):
                stack.step()
            ticks: list[Tick] = []
            stack.on_tick = ticks.append
            outcome = stack.move_to(Goal(joints=(SWING, *READY[1:]), joint_tolerance=TOLERANCE), TIME_LIMIT).outcome
        path = np.array([tick.state.position[:2] for tick in ticks])
        arrived = outcome is not None and outcome.code == ErrorCode.SUCCESS
        seconds = len(ticks) * settings.period if arrived else TIME_LIMIT
        crossings[name] = Crossing(path, bool(_unseen(path).any()), arrived, seconds)
    return crossings
