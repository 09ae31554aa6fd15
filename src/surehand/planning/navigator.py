"""Keeps a move supplied with a course: asks the guide, off the tick, and asks again when the scene changes."""

from concurrent.futures import Executor

import numpy as np

from surehand.errors import InputError, Outcome
from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, ArmState, Array
from surehand.planning.guide import KEEPING_HORIZON, Guide
from surehand.planning.moves import Move
from surehand.planning.references import Course
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace

LOOK_PERIOD = 0.1  # s between looks at moving obstacles


def resting_place(arm: Arm, state: ArmState) -> Array:
    """Where the arm stops if the command in flight is its last."""
    acceleration, _, lag = arm.actuator
    travel, ramp = arm.in_flight(state)
    return state.position + lag * state.ramp + travel + ramped(ramp, np.zeros(JOINTS), acceleration, 1e3)[0]


def navigate(move: Move, state: ArmState, space: FreeSpace, executor: Executor) -> None:
    if move.reference is None:
        _find_course(move, state, space, executor)
    elif isinstance(move.reference, Course) and move.reference.verified and not move.reference.detour:
        _recheck(move, move.reference, space, executor)


def drop_course(move: Move) -> None:
    move.reference, move.job, move.next_look = None, None, 0


def _has_changed(move: Move, space: FreeSpace) -> bool:
    old = move.checked_space
    return old is None or (old.fingers, old.wide) != (space.fingers, space.wide) or not old.has_obstacles_of(space)


def _find_course(move: Move, state: ArmState, space: FreeSpace, executor: Executor) -> None:
    """Ask for a course from where the arm is stopping, and take it once the arm is there."""
    arm = space.arm
    if move.job is None and move.ticks >= move.next_look:
        guide, seed = Guide(space.but(horizon=None, upright=move.upright)), arm.settings.seed + move.ticks
        move.job = executor.submit(guide.course, move.goal, resting_place(arm, state), seed % 2**32, move.halt)
        move.checked_space = space
    if move.job and move.job.done() and not (state.ramp.any() or state.applied.any()):
        try:
            move.reference = move.job.result()
        except InputError as error:
            if not _has_changed(move, space) or move.stalls:
                move.ending = Outcome(error.code, str(error))
            move.stalls += 1  # the scene has changed meanwhile, which earns one more try
        if move.reference is None:
            move.hindrance = "a moving obstacle is in the way"
        move.job, move.stalled_ticks, move.next_look = None, 0, move.ticks + arm.settings.ticks(LOOK_PERIOD)


def _recheck(move: Move, course: Course, space: FreeSpace, executor: Executor) -> None:
    """The arm goes on meanwhile: each of its actions is still checked against the new scene."""
    changed = _has_changed(move, space) or (space.layout.has_movers and move.ticks >= move.next_look)
    if move.job is None and changed:
        move.job = executor.submit(Guide(space.but(horizon=KEEPING_HORIZON)).blockage, course.ahead)
        move.checked_space, move.next_look = space, move.ticks + space.arm.settings.ticks(LOOK_PERIOD)
    if move.job and move.job.done():
        blockage, move.job = move.job.result(), None
        if blockage:
            move.hindrance = blockage
            drop_course(move)
