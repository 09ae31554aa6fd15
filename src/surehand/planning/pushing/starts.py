"""Chooses, off the tick, where the next stroke starts."""

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.messages import ArmState, Array
from surehand.planning.guide import Guide
from surehand.planning.pushing.ground import Ground
from surehand.planning.pushing.subject import Subject, placing_of, pointing_down, tcp_pose
from surehand.planning.pushing.tactics import Tactics
from surehand.safety.space import FreeSpace
from surehand.scene.goals import Goal

CHECKED_STARTS = 20
POSTURE, JOINT_TOLERANCE = (0.3, 0.0, -2.3, 0.0, 2.6), 0.01  # rad: of joints 2 to 6 with the hand pointing down
TRIED_RADIUS, TRIED_COST = 0.02, 0.05  # m: around the start of a fruitless stroke, and added to the cost there


def best_start(
    space: FreeSpace, state: ArmState, subject: Subject, ground: Ground, tactics: Tactics, tried: list[complex]
) -> tuple[Goal, Goal]:
    """The hand's goals above and beside the object, at the start that the tactics expect most of and that has room."""
    present = placing_of(subject.pose, tcp_pose(space.arm, state))
    starts, causes = subject.starts(present.axis), []
    repeats = (np.abs(starts.hand[:, None] - np.array(tried)) < TRIED_RADIUS).sum(axis=1)
    guide = Guide(space.but(horizon=None, avoided=subject.thing.name))
    for index in np.argsort(tactics.costs(starts, ground) + TRIED_COST * repeats)[:CHECKED_STARTS]:
        hand, facing = starts.hand[index], starts.facing[index]
        # The fingers' two sides are alike, so the hand takes the one that spares the wrist.
        facing *= 1 if (facing * np.conj(2 * np.exp(1j * np.angle(hand)) + present.facing)).real > 0 else -1
        beside = pointing_down(hand, subject.height, facing, linear=True)
        try:
            above = _upright_arm(guide, pointing_down(hand, subject.overhead, facing), hand, facing)
            guide.ends(beside, above, space.arm.settings.seed)
            return Goal(joints=tuple(above), joint_tolerance=JOINT_TOLERANCE), beside
        except InputError as error:
            causes.append(str(error).removeprefix("position: "))
    raise InputError(f"the hand cannot get behind {subject.thing.name!r}: {causes[0]}", ErrorCode.NO_ROUTE)


def _upright_arm(guide: Guide, goal: Goal, hand: complex, facing: complex) -> Array:
    """The configuration with the elbow up. Left to choose, the guide would swing the arm round between strokes."""
    posture = np.array([np.angle(hand), *POSTURE, np.pi / 4 + np.angle(hand / facing)])
    if (joints := guide.targets.nearby(goal, posture)) is None:
        raise InputError("the arm has no room or reach there with its elbow up")
    return joints
