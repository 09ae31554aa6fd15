"""The gate's side of the hand: one grip at a time, and what a finished grip does to the scene."""

import math
import secrets
from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin
from pydantic import Field

from surehand.drivers.hand import MAX_FORCE
from surehand.errors import ErrorCode, InputError, Outcome
from surehand.messages import HAND_OPEN, ArmState, Grip, HandState
from surehand.robot.arm import Arm
from surehand.robot.tcp import hand_pose
from surehand.safety.live_scene import LiveScene
from surehand.scene.layout import half_size
from surehand.scene.world import placement
from surehand.schema import Number, Schema

GRASP_REACH = 0.015  # m from the TCP within which an object counts as between the fingers
WIDTH_TOLERANCE = 0.003  # m
LONGEST_GRIP = 10.0  # s


class HandGoal(Schema):
    position: Number = Field(ge=0, le=HAND_OPEN)  # m between the fingers
    max_effort: Number = Field(0.0, ge=0, le=MAX_FORCE)  # N; above 0, squeeze what the fingers meet


@dataclass(eq=False)
class GripMove:
    """Callers read `outcome`, which is None until the fingers have settled, `hand` and `held`."""

    grip: Grip
    outcome: Outcome | None = None
    hand: HandState = field(default_factory=HandState)
    held: str = ""  # the scene's object that is now in the hand
    ticks: int = 0

    @property
    def reached_goal(self) -> bool:
        return abs(self.hand.width - self.grip.width) <= WIDTH_TOLERANCE


class Hand:
    def __init__(self, arm: Arm, scene: LiveScene) -> None:
        self.grip = Grip()  # what each command carries
        self.active: GripMove | None = None
        self._arm, self._scene = arm, scene
        self._serial = secrets.randbits(62)
        hand_pose(arm, np.array(arm.settings.start))  # compiles before the first tick

    def start(self, goal: HandGoal) -> GripMove:
        if self.active:
            self.active.outcome = Outcome(ErrorCode.PREEMPTED, "a newer goal took over")
        self.active = GripMove(self._next(goal.position, goal.max_effort))
        return self.active

    def _next(self, width: float, force: float) -> Grip:
        self._serial += 1
        self.grip = Grip(self._serial, width, force)
        return self.grip

    def halt(self, outcome: Outcome) -> None:
        """Stop fingers that are moving. A finished grasp goes on squeezing, so a stop drops nothing."""
        if self.active:
            self.active.outcome, self.active = outcome, None
            self._next(math.nan, 0.0)

    def observe(self, state: ArmState) -> None:
        world, hand = self._scene.world, state.hand
        if move := self.active:
            move.hand, move.ticks = hand, move.ticks + 1
            if hand.done == move.grip.serial:
                self.active, move.outcome = None, self._settle(move, state)
            elif move.ticks > self._arm.settings.ticks(LONGEST_GRIP):
                self.halt(Outcome(ErrorCode.TIMEOUT, f"the fingers did not settle within {LONGEST_GRIP:g} s"))
        elif world.held and not hand.grasping:  # it has slipped out
            self._scene.set_world(world.let_go(hand_pose(self._arm, state.position)))

    def _settle(self, move: GripMove, state: ArmState) -> Outcome:
        world, pose = self._scene.world, hand_pose(self._arm, state.position)
        try:
            if world.held and not state.hand.grasping:
                self._scene.set_world(world.let_go(pose))
            elif state.hand.grasping and not world.held and (name := self._between_the_fingers(pose, state)):
                world = world.seen({each: at for each, at in state.object_poses.items() if each == name})
                self._scene.set_world(world.picked_up(name, pose))
        except InputError as error:
            return Outcome(error.code, str(error))
        move.held = self._scene.world.held.name if self._scene.world.held else ""
        return Outcome(ErrorCode.HAND_FAILED, state.hand.error) if state.hand.error else Outcome(ErrorCode.SUCCESS)

    def _between_the_fingers(self, hand: pin.SE3, state: ArmState) -> str:
        """The nearest loose object. A fixed one stays an obstacle, however hard it is gripped."""
        gaps = {
            each.name: np.max(np.abs(placement(each).actInv(hand.translation)) - half_size(each)[1])
            for each in self._scene.world.seen(state.object_poses).scene
            if each.mass
        }
        return min((name for name, gap in gaps.items() if gap < GRASP_REACH), key=gaps.__getitem__, default="")
