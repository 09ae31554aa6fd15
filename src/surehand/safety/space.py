"""The arm among its obstacles, packed for the kernels, with a name for every constraint."""

import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from surehand.errors import InputError
from surehand.kernels import shapes
from surehand.kernels.clearance import LIMIT_CONSTRAINTS, TILT, Space, tightest
from surehand.messages import HAND_OPEN, JOINTS, ArmState, Array, Grip, Reason
from surehand.robot.arm import Arm
from surehand.robot.hulls import Body, Piece, body
from surehand.scene.layout import Layout, Shapes, cloud_shapes
from surehand.scene.obstacles import Scene
from surehand.scene.world import Poses, World, same_place

# Least margins while commissioning: obstacles and the arm itself in m, joints in rad.
WIDE_MARGIN, WIDE_JOINT_MARGIN = 0.03, 0.1
# The wrist passes the forearm at 2 cm at best, so it keeps a margin of its own, m, and gives a share of extra room.
WRIST_MARGIN, WRIST_SHARE = 0.002, 0.2
FINGER_TREMBLE = 0.00025  # m
NO_SLACKS = np.empty(0)
ADMITTED = frozenset({Reason.CLEAR, Reason.ESCAPE})  # every other reason is a veto


@dataclass(frozen=True)
class Finding:
    """The tightest limit: how much room it leaves, in m, rad or rad/s, and a sentence that says so."""

    reason: Reason
    slack: float
    detail: str


@lru_cache(maxsize=4)
def _joined(still: Shapes, cloud: Shapes) -> Shapes:
    return still + cloud


class FreeSpace:
    """It never changes, so threads may share it. `but` makes variants cheaply."""

    def __init__(self, arm: Arm, scene: Scene, wide: bool = False) -> None:
        self.arm = arm
        self.layout = Layout(scene if isinstance(scene, World) else World.of(scene), arm.settings.workspace)
        self.cloud = cloud_shapes(np.empty((0, 6)))
        self.wide = wide
        self.fingers = (HAND_OPEN, HAND_OPEN)  # the range of widths, m
        self.time = self.layout.world.time
        self.horizon: float | None = arm.settings.gate.window  # s that moving obstacles sweep; None leaves them out
        self.lead = 0.0  # s from `time` until that sweep begins
        self.upright: tuple[float, ...] = ()  # an axis in the frame of link 7, and how far it may tilt, rad
        self.poses: Poses = {}  # of the tracked objects
        self.touchable: str | None = None  # of the allowed tracked objects, the only one to touch; None leaves all
        self.hands_off = False  # the hand keeps off even what it is allowed to touch

    def but(self, **changes: Any) -> Self:
        """A copy with other values for some of the attributes above."""
        if all(getattr(self, name) == value for name, value in changes.items()):
            return self
        other = copy.copy(self)
        vars(other).update(changes)
        for derived in ("body", "shapes", "packed"):
            vars(other).pop(derived, None)
        return other

    def at(self, state: ArmState, wide: bool, grip: Grip | None = None) -> Self:
        """As it is at a state. Fingers on their way to a grip's width fill all that they will pass through."""
        width = round(min(max(state.hand.width, 0.0), HAND_OPEN), 4)
        aim = grip.width if grip and 0 <= grip.width <= HAND_OPEN else width
        # A squeezing hand trembles, and that is not worth a new body.
        fingers = (min(width, aim), max(width, aim))
        if max(abs(fingers[0] - self.fingers[0]), abs(fingers[1] - self.fingers[1])) <= FINGER_TREMBLE:
            fingers = self.fingers
        time = state.tick * self.arm.settings.period if self.layout.has_movers else self.time
        return self.but(wide=wide, fingers=fingers, time=time, poses=state.object_poses)

    def has_obstacles_of(self, other: "FreeSpace", but: str = "") -> bool:
        """Whether the two differ by no more than a tracker's noise, or than where the object named `but` is."""
        if (self.layout, self.cloud, self.poses.keys()) != (other.layout, other.cloud, other.poses.keys()):
            return False
        return all(name == but or same_place(pose, other.poses[name]) for name, pose in self.poses.items())

    @property
    def world(self) -> World:
        return self.layout.world

    @cached_property
    def body(self) -> Body:
        return body(self.arm, self.fingers, self.world.held)

    @property
    def pieces(self) -> list[Piece]:
        return self.body.pieces

    @cached_property
    def shapes(self) -> Shapes:
        still, gate = _joined(self.layout.still, self.cloud), self.arm.settings.gate
        if self.layout.tracked:
            still = still + self.layout.at_poses(self.poses, self.touchable)
        if self.horizon is None or not self.layout.has_movers:
            return still
        # The planner's longer look-ahead is padded a little more, so that it keeps the arm out of the gate's.
        padding = gate.obstacle_error * min(self.lead + self.horizon, 2 * gate.window)
        return still + self.layout.swept(self.time + self.lead, self.horizon, padding)

    @cached_property
    def packed(self) -> Space:
        arm, gate, own, outside = self.arm, self.arm.settings.gate, self.body, self.shapes
        margin, self_margin, joint_margin = gate.margin, gate.self_margin, gate.joint_margin
        if self.wide:
            margin, self_margin = max(margin, WIDE_MARGIN), max(self_margin, WIDE_MARGIN)
            joint_margin = max(joint_margin, WIDE_JOINT_MARGIN)
        shares = np.where(own.at_the_wrist, WRIST_SHARE, 1.0)
        return Space(
            chain=arm.chain,
            vertices=own.vertices,
            pieces=own.spans,
            balls=own.balls,
            pairs=own.pairs,
            pair_margins=np.column_stack(
                [np.where(own.at_the_wrist, min(self_margin, WRIST_MARGIN), self_margin), shares]
            ),
            bounds=np.array([arm.limits.lower + joint_margin, arm.limits.upper - joint_margin]),
            upright=np.array(self.upright, float),
            obstacles=outside.rows,
            allowed=outside.allowed & (not self.hands_off),
            nodes=outside.nodes,
            links=outside.links,
            margin=margin,
        )

    @property
    def constraint_count(self) -> int:
        return LIMIT_CONSTRAINTS + len(self.body.pairs) + len(self.shapes.rows) * len(self.pieces)

    def slack(self, position: Array, enough: float = 1.0) -> tuple[float, int]:
        """The least slack of a configuration, up to `enough`, and its constraint."""
        return tightest(self.packed, position, np.zeros(JOINTS), 0.0, enough, NO_SLACKS)

    def check_start(self) -> None:
        """Raise an InputError unless a simulated arm can be put where the settings start it."""
        self.arm.check_within_limits(self.arm.settings.start, "start")
        instant, start = self.but(horizon=0.0), np.array(self.arm.settings.start)
        space = instant.packed
        bare = space._replace(
            margin=0.0,
            pair_margins=0 * space.pair_margins,
            bounds=np.array([start - 1, start + 1]),
            allowed=space.obstacles[:, 3, 3] == shapes.FENCE,
        )
        if detail := instant.describe(*tightest(bare, start, np.zeros(JOINTS), 0.0, 0.0, NO_SLACKS)).detail:
            raise InputError(f"start: {detail.replace('the margin of ', '')}")

    def describe(self, slack: float, constraint: int) -> Finding:
        amount = f"{abs(slack) * 1000:.1f} {{}} {'inside' if slack < 0 else 'outside'} the margin of"
        if constraint < 0:
            return Finding(Reason.CLEAR, slack, "")
        if constraint == TILT:
            return Finding(Reason.JOINT_LIMIT, slack, f"the tool tilts {-slack:.3f} rad more than max_tilt allows")
        if constraint < LIMIT_CONSTRAINTS:
            joint, side = divmod(constraint, 2)
            where = f"{amount.format('mrad')} its {('lower', 'upper')[side]} limit"
            return Finding(Reason.JOINT_LIMIT, slack, f"{self.arm.joint_names[joint]} is {where}")
        index, pairs = constraint - LIMIT_CONSTRAINTS, self.body.pairs
        if index < len(pairs):
            other, piece = pairs[index]
            reason, name = Reason.SELF_COLLISION, self.pieces[other].name
        else:
            other, piece = divmod(index - len(pairs), len(self.pieces))
            reason = Reason.WORKSPACE if self.shapes.rows[other, 3, 3] == shapes.FENCE else Reason.OBSTACLE
            name = self.shapes.owners[other]
        return Finding(reason, slack, f"{self.pieces[piece].name} is {amount.format('mm')} {name}")
