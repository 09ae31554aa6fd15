"""The columns of trace.csv. A value that a tick does not have is left out, and so is an empty cell."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from surehand.estimation.history import Window
from surehand.kernels.costs import TERMS
from surehand.messages import JOINTS, ArmState, Prediction, Verdict
from surehand.safety.score import is_moving, score

JOINT_COLUMNS = [f"{name}{joint + 1}" for name in ("q", "dq", "u") for joint in range(JOINTS)]
STAGE_COLUMNS = ["plan_ms", "guide_ms", "estimate_ms", "forecast_ms", "gate_ms"]
COST_COLUMNS = [f"cost_{term}" for term in (*TERMS, "custom")]
COLUMNS = ["t", *JOINT_COLUMNS, "verdict", "reason", "margin", "bound", *STAGE_COLUMNS]
COLUMNS += ["goal_distance", "clearance", "score", "model_error", "aleatoric", "epistemic", *COST_COLUMNS, "detail"]
EXPLORING_COLUMNS = ["cost_novelty", "cost_salience", "cost_bonus"]  # only if a goal explores
TARGET_COLUMNS = [f"target{joint + 1}" for joint in range(JOINTS)]  # in the compliant mode only

Row = dict[str, Any]


def decision_row(time: float, state: ArmState, verdict: Verdict) -> Row:
    joints = np.concatenate([state.position, state.velocity, state.applied]).round(9).tolist()
    return {
        "t": round(time, 6),
        **dict(zip(JOINT_COLUMNS, joints, strict=True)),
        "verdict": "admitted" if verdict.admitted else "vetoed",
        "reason": verdict.reason,
        "margin": f"{verdict.margin:.6f}",
        "bound": f"{verdict.bound:.4g}",
        "detail": "" if verdict.admitted else verdict.detail,
    }


def model_row(window: Window | None, past: Prediction, period: float) -> Row:
    """Over a window in motion that has just ended: the gate's score in σ, and the largest error and deviations, rad."""
    if window is None or not is_moving(window):
        return {}
    values = (
        score(window, past, period),
        np.abs(window.positions - past.mean).max(),
        np.sqrt(past.aleatoric.max()),
        np.sqrt(past.epistemic.max()),
    )
    return brief(zip(("score", "model_error", "aleatoric", "epistemic"), values, strict=True))


def brief(values: Iterable[tuple[str, float]]) -> Row:
    return {name: f"{value:.4g}" for name, value in values}
