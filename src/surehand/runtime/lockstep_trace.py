"""A whole row of trace.csv, from a tick in lockstep."""

import numpy as np

from surehand.kernels.clearance import tightest
from surehand.messages import JOINTS, ArmState
from surehand.planning.intent import goal_numbers
from surehand.robot.tcp import tcp_path
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.runtime.trace import STAGE_COLUMNS, TARGET_COLUMNS, Row, brief, decision_row, model_row
from surehand.safety.space import NO_SLACKS, FreeSpace
from surehand.safety.tube import REPORTED_SLACK


def lockstep_row(stack: Lockstep, tick: Tick, first_time: float) -> Row:
    """Call it right after the tick: it reads the plan and the history as that left them."""
    arm, pilot = stack.arm, stack.planner.pilot
    row = decision_row(tick.time - first_time, tick.state, tick.verdict)
    row |= model_row(stack.forecaster.history.window, tick.forecast.past, arm.settings.period)
    seconds = tick.plan_seconds, tick.guide_seconds, tick.estimate_seconds, tick.forecast_seconds, tick.gate_seconds
    row |= {name: f"{1000 * value:.3f}" for name, value in zip(STAGE_COLUMNS, seconds, strict=True)}
    row["clearance"] = f"{_clearance(stack.gate.scene.space, tick.state):.6f}"
    if arm.settings.compliant:
        row |= zip(TARGET_COLUMNS, (tick.state.position + tick.state.lead).round(9).tolist(), strict=True)
    if move := stack.planner.active:
        offset = goal_numbers(arm, move.goal)[:3] - tcp_path(arm, tick.state.position[None])[0]
        row["goal_distance"] = f"{move.error.position if move.goal.object else np.linalg.norm(offset):.6f}"
        if pilot.plan:
            row |= brief((f"cost_{term}", value) for term, value in pilot.search.cost_terms(pilot.plan).items())
    return row


def _clearance(space: FreeSpace, state: ArmState) -> float:
    """The distance from the arm to the scene, m, with the joint limits and the arm's own links left out."""
    whole, bounds = space.but(horizon=0.0).packed, np.array([state.position - 1, state.position + 1])
    outside = whole._replace(margin=0.0, pairs=whole.pairs[:0], pair_margins=whole.pair_margins[:0], bounds=bounds)
    return tightest(outside, state.position, np.zeros(JOINTS), 0.0, REPORTED_SLACK, NO_SLACKS)[0]
