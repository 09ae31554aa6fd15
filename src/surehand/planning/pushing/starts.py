"""Chooses, off the tick, where the next stroke starts."""

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.messages import ArmState, Array
from surehand.planning.guide import Guide
from surehand.planning.pushing.checks import unhindered
from surehand.planning.pushing.ground import Ground
from surehand.planning.pushing.subject import Subject, placing_of, pointing_down
from surehand.planning.pushing.tactics import Tactics
from surehand.robot.tcp import tcp_pose
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal

CHECKED_STARTS = 20
POSTURE, JOINT_TOLERANCE = (0.3, 0.0, -2.3, 0.0, 2.6), 0.01  # rad: of joints 2 to 6 with the hand pointing down
TRIED_RADIUS, TRIED_COST = 0.02, 0.05  # m: around the start of a fruitless stroke, and added to the cost there


def best_start(
    space: FreeSpace, state: ArmState, subject: Subject, ground: Ground, tactics: Tactics, tried: list[complex]
) -> tuple[Goal, Goal]:
    """The hand's goals above and beside the object, at the start that the tactics expect most of and that has room."""
    present = placing_of(subject.pose, tcp_pose(space.arm, state.position))
    starts, causes = subject.starts(present.axis), []
    repeats = (np.abs(starts.hand[:, None] - np.array(tried)) < TRIED_RADIUS).sum(axis=1)
    guide = Guide(space.but(horizon=None, touchable=""))
    for index in np.argsort(tactics.costs(starts, ground) + TRIED_COST * repeats)[:CHECKED_STARTS]:
        hand, facing = starts.hand[index], starts.facing[index]
        # The fingers' two sides are alike, so the hand takes one that leaves joint 7 room for the stroke.
        facing *= 1 if (facing * np.conj(2 * _mid_wrist(hand) + present.facing)).real > 0 else -1
        beside = pointing_down(hand, subject.height, facing, linear=True)
        try:
            above = _upright_arm(guide, pointing_down(hand, subject.overhead, facing), hand, facing)
            guide.ends(beside, above, space.arm.settings.seed)
            return Goal(joints=tuple(above), joint_tolerance=JOINT_TOLERANCE), beside
        except InputError as error:
            causes.append(str(error).removeprefix("position: "))
    raise InputError(f"the hand cannot get behind {subject.thing.name!r}: {causes[0]}", ErrorCode.NO_ROUTE)


def _mid_wrist(hand: complex) -> complex:
    """The way that the hand faces at a point if joint 7 is at zero."""
    return np.exp(1j * (np.angle(hand) + np.pi / 4))


def _upright_arm(guide: Guide, goal: Goal, hand: complex, facing: complex) -> Array:
    """The configuration with the elbow up. Left to choose, the guide would swing the arm round between strokes."""
    posture = np.array([np.angle(hand), *POSTURE, np.angle(_mid_wrist(hand) / facing)])
    if (joints := unhindered(guide.space.arm).nearby(goal, posture)) is None:
        raise InputError("the arm does not reach there with its elbow up")
    if cause := guide.targets.lack_of_room(joints):
        raise InputError(cause)
    return joints
