"""The arm's planner, sent through poses that its model has never seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surehand.learning.collect import provisional
from surehand.messages import Array
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY
from surehand.studies.loaded_arm import SETTLING_TIME, Sitting
from surehand.studies.plane import Crossing

RADIUS, SWING, TOLERANCE, TIME_LIMIT = 0.12, 0.3, 0.01, 6.0  # rad, but for the last in s
GOAL = Goal(joints=(SWING, *READY[1:]), joint_tolerance=TOLERANCE)
OPEN_LOOP = "posterior, open loop"
CONDITIONS: dict[str, dict[str, Any]] = {
    "point estimate": {"planner.propagation": "point"},
    "posterior": {},
    "posterior, weight × 100": {"planner.weights.uncertainty": 100.0},
    "posterior, random shooting": {"planner.optimizer": "random"},
    OPEN_LOOP: {"planner.horizon": 2.0},
}


def _unseen(positions: Array) -> NDArray[np.bool_]:
    return np.linalg.norm(positions[:, :2] - READY[:2], axis=1) < RADIUS


def _execute_first_plan(stack: Lockstep) -> None:
    """Its horizon is long enough for the whole move. The gate still judges each action."""
    state, verdict = stack.planner.require_gate()
    for action in stack.planner.query.plan(GOAL, state, stack.planner.space, verdict.speed_cap).prediction.actions[1:]:
        stack.step(action)


def arm_crossings(sitting: Sitting) -> dict[str, Crossing]:
    """Paths are in joints 1 and 2."""
    seen = [[state for state in episode if not _unseen(state.position[None])[0]] for episode in sitting.training]
    model, crossings = sitting.ensemble(seen), {}
    for name, changes in CONDITIONS.items():
        settings = sitting.arm.settings.override({"start": (-SWING, *READY[1:]), **changes})
        with Lockstep(settings, Scene(), model, provisional(settings, model)) as stack:
            for _ in range(settings.ticks(SETTLING_TIME)):
                stack.step()
            ticks: list[Tick] = []
            stack.on_tick = ticks.append
            if name == OPEN_LOOP:
                _execute_first_plan(stack)
            else:
                stack.move_to(GOAL, TIME_LIMIT)
        path = np.array([tick.state.position[:2] for tick in ticks])
        arrived = bool(np.abs(ticks[-1].state.position - np.array(GOAL.joints)).max() <= TOLERANCE)
        seconds = len(ticks) * settings.period if arrived else TIME_LIMIT
        crossings[name] = Crossing(path, bool(_unseen(path).any()), arrived, seconds)
    return crossings
