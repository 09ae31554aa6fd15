"""What the stages pass to each other in one tick. Joint arrays are (7,), in SI units, joint 1 first.

`session` changes when the driver restarts. `epoch` changes when the gate starts, latches, resets or loses
a stage, and a move lives only in the epoch in which it was asked for.
"""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

JOINTS = 7
LOAD_SIZE = 4  # a mass, and its first moment
HAND_OPEN = 0.08  # m between the fingers
DRAWING_PERIOD = 0.1  # s between intents, and between drawings


@dataclass(frozen=True, slots=True)
class Grip:
    """A request to the hand. It is repeated in every command, and carried out once for each new serial."""

    serial: int = 0  # 0 asks for nothing
    width: float = HAND_OPEN  # m; NaN halts the fingers where they are
    force: float = 0.0  # N to squeeze with; 0 only moves the fingers


@dataclass(frozen=True, slots=True)
class HandState:
    width: float = HAND_OPEN
    done: int = 0  # the serial of the last grip that has ended
    grasping: bool = False  # the fingers are squeezing something
    error: str = ""  # why that grip failed, if it did


@dataclass(frozen=True, slots=True)
class Measurement:
    """The driver's report at the start of a tick."""

    session: int
    tick: int
    position: Array
    velocity: Array
    torque: Array
    ramp: Array  # the velocity that the actuator's ramp has reached
    applied: Array  # the command in force from this tick to the next
    fault: str = ""
    hand: HandState = HandState()
    lead: Array = field(default_factory=lambda: np.zeros(JOINTS))  # compliant mode: the target less the position


@dataclass(frozen=True, slots=True)
class ObjectState:
    """A tracked object, filtered."""

    name: str
    pose: Array  # (7,) in the base frame: a position, m, and a quaternion x y z w
    time: float  # s on the arm's clock at which it was there; minus infinity until it has been seen
    jumps: int = 0  # how often it has turned up somewhere else
    flaw: str = ""  # why the tracker's newest pose was not used, if it was not


@dataclass(frozen=True, slots=True)
class ArmState:
    """The filtered state at the start of a tick."""

    session: int
    tick: int
    position: Array
    velocity: Array
    covariance: Array  # (7, 2, 2), of each joint's position and velocity
    external_torque: Array
    ramp: Array
    applied: Array
    fault: str = ""
    hand: HandState = HandState()
    payload: float = 0.0  # the undeclared mass at the TCP, kg, that best explains the external torque
    lead: Array = field(default_factory=lambda: np.zeros(JOINTS))  # compliant mode: the target less the position
    # The belief about an undeclared load: kg, then kg m along the TCP's axes, and their covariance, row by row.
    load: Array = field(default_factory=lambda: np.zeros(LOAD_SIZE))
    load_covariance: Array = field(default_factory=lambda: np.zeros(LOAD_SIZE**2))
    objects: tuple[ObjectState, ...] = ()

    @property
    def object_poses(self) -> dict[str, tuple[float, ...]]:
        return {each.name: tuple(each.pose.tolist()) for each in self.objects}

    def tracked(self, name: str) -> ObjectState | None:
        return next((each for each in self.objects if each.name == name), None)

    @classmethod
    def at_rest(cls, position: Array) -> "ArmState":
        """A state that is known exactly, and belongs to no tick."""
        velocity, torque, ramp, applied = np.zeros((4, JOINTS))
        return cls(0, 0, position, velocity, np.zeros((JOINTS, 2, 2)), torque, ramp, applied)


@dataclass(frozen=True, slots=True)
class Proposal:
    """The action wanted for `tick + 1`, computed from the state of `tick`."""

    session: int
    tick: int
    epoch: int
    action: Array
    scene: int = 0  # the revision that the planner has


@dataclass(frozen=True, slots=True)
class Intent:
    """What the planner means to do, as paths of the TCP, m. All is empty while no move runs."""

    goal: Array = field(default_factory=lambda: np.empty(0))  # a position, then a quaternion if it has one
    route: Array = field(default_factory=lambda: np.empty((0, 3)))
    paths: Array = field(default_factory=lambda: np.empty((0, 0, 3)))  # the plan, then the elite rollouts
    costs: Array = field(default_factory=lambda: np.empty(0))  # of the elites


@dataclass(frozen=True, slots=True)
class Prediction:
    """Joint positions after each action, with both variances in rad². All are (steps, 7)."""

    actions: Array
    mean: Array
    aleatoric: Array
    epistemic: Array


@dataclass(frozen=True, slots=True)
class Forecast:
    """What a model expects of a proposal, and what it makes of the window that has just ended."""

    proposal: Proposal
    model: str  # content hash
    future: Prediction  # the command in flight, the action held for the dead-man time, then a stop
    past: Prediction  # under the applied commands; has no steps until a whole window has been seen


@dataclass(frozen=True, slots=True)
class Command:
    """The velocity to apply at `tick`, provided that `previous` was applied at the tick before."""

    session: int
    tick: int
    velocity: Array
    previous: Array
    grip: Grip = Grip()


class Reason(StrEnum):
    """Why the gate decided as it did."""

    CLEAR = "clear"
    ESCAPE = "escape"
    JOINT_LIMIT = "joint_limit"
    VELOCITY = "velocity"
    ACCELERATION = "acceleration"
    TORQUE = "torque"
    WORKSPACE = "workspace"
    OBSTACLE = "obstacle"
    SELF_COLLISION = "self_collision"
    LEFT_TUBE = "left_tube"
    STALE = "stale"
    STALE_SCENE = "stale_scene"
    INVALID = "invalid"
    UNCALIBRATED = "uncalibrated"
    STOPPED = "stopped"
    FAULT = "fault"
    CONTACT = "contact"
    LINK_LOST = "link_lost"
    RECALIBRATE = "recalibrate"


@dataclass(frozen=True, slots=True)
class Verdict:
    """The gate's decision on the proposal made from the state of `tick`."""

    session: int
    tick: int
    epoch: int
    admitted: bool
    latched: bool
    reason: Reason
    detail: str
    margin: float  # room left at the tightest limit, in its unit: negative by how much it is broken
    bound: float  # the tube's radius in σ, multiplier included
    multiplier: float
    miss_rate: float  # of the bound, over recent windows in motion
    speed_cap: Array
    commissioning: bool  # the wide margins are in force
    interrupted: bool  # the epoch is not the gate's first
    grip: Grip  # the one under way; its serial is 0 if there is none
    proposed: Array
    action: Array
