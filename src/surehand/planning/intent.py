"""What the planner means to do, for those who watch. Nothing here runs inside a tick."""

import numpy as np

from surehand.kernels.lanes import aligned, padded
from surehand.messages import JOINTS, Array, Intent
from surehand.planning.arrays import on_host
from surehand.planning.planner import Planner
from surehand.planning.references import Course, Timetable
from surehand.planning.scout import SHOWN_ROLLOUTS
from surehand.planning.search import Plan
from surehand.robot.arm import Arm
from surehand.robot.tcp import tcp_numbers, tcp_path
from surehand.scene.goals import Goal

ROUTE_POINTS = 80


def intent_of(planner: Planner) -> Intent:
    arm, move, plan = planner.space.arm, planner.active, planner.pilot.plan
    if move is None:
        return Intent()
    joints = np.empty((0, JOINTS))
    if isinstance(move.reference, Course):
        joints = move.reference.route.points
    elif isinstance(move.reference, Timetable):
        joints = move.reference.positions
    route = tcp_path(arm, _resampled(joints)) if len(joints) else np.empty((0, 3))
    if plan is None:
        return Intent(goal_numbers(arm, move.goal), route)
    costs = on_host(plan.result.elite_costs[:SHOWN_ROLLOUTS]).astype(float)
    return Intent(goal_numbers(arm, move.goal), route, _rolled_out(arm, plan), costs)


def goal_numbers(arm: Arm, goal: Goal) -> Array:
    """A goal's TCP position, then its quaternion if it has one."""
    if goal.position is None:
        return tcp_numbers(arm, np.array(goal.joints))
    return np.array(goal.position + (goal.orientation or ()))


def _resampled(joints: Array) -> Array:
    """A straight joint-space line is a curve for the TCP, so even two points become many."""
    rows = np.arange(len(joints))
    return np.column_stack([np.interp(np.linspace(0, rows[-1], ROUTE_POINTS), rows, each) for each in joints.T])


def _rolled_out(arm: Arm, plan: Plan) -> Array:
    """The particles' mean path under the plan and under each elite, in a buffer that is not the search's."""
    sequences = np.concatenate([plan.actions[..., None], on_host(plan.result.elites[..., :SHOWN_ROLLOUTS])], -1)
    count = sequences.shape[-1]
    rollouts, actions = plan.objective.rollouts.with_room_for(count), aligned((*plan.actions.shape, padded(count)))
    actions[..., :count] = sequences
    positions = rollouts(actions)[:, :, :JOINTS, :count].mean(axis=0).transpose(2, 0, 1)
    return tcp_path(arm, positions.reshape(-1, JOINTS)).reshape(count, -1, 3)
