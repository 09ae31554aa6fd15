"""Runs every kernel of the planner once, so that none compiles inside a tick."""

import math

import numpy as np

from surehand.kernels.envelope import hand_shares
from surehand.kernels.kinematics import tcp_poses
from surehand.kernels.probe import obstacles_at
from surehand.kernels.route import connect, round_corners, shorten, widen
from surehand.messages import ArmState
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.planning import policies
from surehand.planning.cartesian import joint_path
from surehand.planning.guide import Guide, Halt
from surehand.planning.navigator import resting_place
from surehand.planning.references import Timetable
from surehand.planning.search import Search
from surehand.planning.targets import goal_error
from surehand.safety import tube
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal


def warm_search(search: Search, space: FreeSpace) -> None:
    """On a GPU, every search records kernels of its own, and a user's model may compile for each size of batch.

    It is left as new.
    """
    arm, here = space.arm, np.array(space.arm.settings.start)
    stay = Timetable(np.array([here, here]), verified=True)
    _, run = search.prepare(ArmState.at_rest(here), stay, space, arm.speed_cap(), 0.0)
    run(math.inf)
    run(math.inf, scouting=True)
    search.tune(arm.settings.planner)


def warm_up(space: FreeSpace, model: WorldModel) -> None:
    arm, guide, packed, room = space.arm, Guide(space), space.packed, tube.NO_ROOM
    state, goal, cap = ArmState.at_rest(np.array(arm.settings.start)), Goal(position=(0.4, 0, 0.4)), arm.speed_cap()
    here = resting_place(arm, state)
    path = np.array([here, here])
    tube.warm_up(tube.TubeCheck(space))
    model.predict(state_blocks(state), state.applied[None])
    guide.targets.nearby(goal, here)
    goal_error(arm, goal, here)
    joint_path(arm, guide.targets.bounds, here, tcp_poses(arm.chain, path))
    hand_shares(arm.limits, arm.chain, path, path)
    connect(packed, room, here, path, 0, 0, Halt().flag)
    widen(packed, room, path, 0.0)
    guide.straight(here, here)
    search = Search(space, model)
    search.plan(state, guide.timed(round_corners(packed, room, shorten(packed, room, path, 0))), space, cap)
    search.plan(state, Timetable(path, verified=True), space, cap, sharpness=1.0)
    obstacles_at(packed.obstacles, packed.nodes, packed.links, packed.allowed, np.zeros((1, 3)), 0.0)
    policies.action_for(policies.twist(arm, np.ones(6)), space, state, cap)
