"""The columns of trace.csv. A value that a tick does not have is left out, and so is an empty cell."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from surehand.estimation.history import Window
from surehand.kernels.clearance import tightest
from surehand.kernels.costs import TERMS
from surehand.messages import JOINTS, ArmState, Prediction, Verdict
from surehand.planning.intent import goal_numbers
from surehand.robot.tcp import tcp_path
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.safety.score import is_moving, score
from surehand.safety.space import NO_SLACKS, FreeSpace
from surehand.safety.tube import REPORTED_SLACK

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
    return _brief(zip(("score", "model_error", "aleatoric", "epistemic"), values, strict=True))


def lockstep_row(stack: Lockstep, tick: Tick, first_time: float) -> Row:
    """Call it right after the tick: it reads the plan and the history as that left them."""
    arm, pilot = stack.arm, stack.planner.pilot
    row = decision_row(tick.time - first_time, tick.state, tick.verdict)
    row |= model_row(stack.forecaster.window, tick.forecast.past, arm.settings.period)
    seconds = tick.plan_seconds, tick.guide_seconds, tick.estimate_seconds, tick.forecast_seconds, tick.gate_seconds
    row |= {name: f"{1000 * value:.3f}" for name, value in zip(STAGE_COLUMNS, seconds, strict=True)}
    row["clearance"] = f"{_clearance(stack.gate.scene.space, tick.state):.6f}"
    if arm.settings.compliant:
        row |= zip(TARGET_COLUMNS, (tick.state.position + tick.state.lead).round(9).tolist(), strict=True)
    if move := stack.planner.active:
        offset = goal_numbers(arm, move.goal)[:3] - tcp_path(arm, tick.state.position[None])[0]
        row["goal_distance"] = f"{move.error.position if move.goal.object else np.linalg.norm(offset):.6f}"
        if pilot.plan:
            row |= _brief((f"cost_{term}", value) for term, value in pilot.search.cost_terms(pilot.plan).items())
    return row


def _clearance(space: FreeSpace, state: ArmState) -> float:
    """The distance from the arm to the scene, m, with the joint limits and the arm's own links left out."""
    whole, bounds = space.but(horizon=0.0).packed, np.array([state.position - 1, state.position + 1])
    outside = whole._replace(margin=0.0, pairs=whole.pairs[:0], pair_margins=whole.pair_margins[:0], bounds=bounds)
    return tightest(outside, state.position, np.zeros(JOINTS), 0.0, REPORTED_SLACK, NO_SLACKS)[0]


def _brief(values: Iterable[tuple[str, float]]) -> Row:
    return {name: f"{value:.4g}" for name, value in values}
