"""One configured arm: its names, limits, kinematics and dynamics."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pinocchio as pin

from surehand.errors import InputError
from surehand.kernels.actuator import Actuator, ramped
from surehand.kernels.limits import Limits
from surehand.messages import HAND_OPEN, JOINTS, ArmState, Array
from surehand.robot.compliance import MAX_SPEED, TRAIL, spring_step
from surehand.robot.description import urdf
from surehand.robot.limits import robot_spec
from surehand.scene.obstacles import Obstacle
from surehand.schema import unknown
from surehand.settings import READY, Settings

COMMAND_DELAY = 0.003  # s
LOAD_GYRATION = 0.03  # m, assumed: a body with mass needs an inertia, and the settings give none
FILTER_TIME = 1 / (2 * np.pi * 100)  # s, of the arm's 100 Hz low-pass filter
STIFF_LAG = COMMAND_DELAY + FILTER_TIME


class Arm:
    """What every stage knows of the robot under given settings. The fingers are open."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.name = settings.robot
        self.spec = spec = robot_spec(self.name)
        self.joint_names = [f"{self.name}_joint{index + 1}" for index in range(JOINTS)]
        self.finger_names = [f"{self.name}_finger_joint{index}" for index in (1, 2)]
        self.base_frame = f"{self.name}_link0"
        self.actuator = Actuator(
            np.array(spec.acceleration) * settings.dynamics_factor,
            settings.period,
            TRAIL if settings.compliant else STIFF_LAG,
        )
        tapers = np.array([[each.deceleration, each.offset, each.lower, each.upper] for each in spec.tapers])
        self.limits = Limits(
            np.array(spec.lower),
            np.array(spec.upper),
            np.array(spec.velocity),
            tapers.reshape(-1, 4, JOINTS),
            *spec.hand_speed,
        )
        self.window = settings.ticks(settings.gate.window)
        self.hold = settings.ticks(settings.dead_man)

    def in_flight(self, state: ArmState) -> tuple[Array, Array]:
        """The ramp's (7,) travel, rad, and velocity, rad/s, once the command in flight has had its tick."""
        return ramped(state.ramp, state.applied, self.actuator.acceleration, self.actuator.period)

    def speed_cap(self, share: float = 1.0) -> Array:
        """The fastest command, rad/s: within a share of the velocity limits, and able to stop inside a window."""
        allowed = self.limits.velocity * min(share, self.settings.speed, 0.98)  # the arm overshoots a little
        if self.settings.compliant:
            allowed = np.minimum(allowed, MAX_SPEED)
        return np.minimum(allowed, self.actuator.acceleration * self.settings.braking_time)

    @cached_property
    def full_model(self) -> pin.Model:
        """Pinocchio's model with the two finger joints."""
        return pin.buildModelFromXML(urdf(self.name, visuals=False))

    @cached_property
    def finger_lock(self) -> tuple[list[int], Array]:
        """The finger joints of `full_model`, and a configuration that holds them open."""
        joints = [self.full_model.getJointId(name) for name in self.finger_names]
        return joints, np.r_[np.zeros(JOINTS), HAND_OPEN / 2, HAND_OPEN / 2]

    @cached_property
    def model(self) -> pin.Model:
        """Pinocchio's seven-joint model, with the declared load."""
        return self.model_holding(None)

    @cached_property
    def spring(self) -> Array:
        """The compliant mode's prior, as `spring_step` at the ready pose."""
        mass = pin.crba(self.model, self.model.createData(), np.array(READY))
        return spring_step(mass, COMMAND_DELAY, self.settings.period)

    def load(self, held: Obstacle | None) -> pin.Inertia:
        """The declared load and a held object, as point masses in the frame of the hand's own TCP."""
        tool = self.settings.tool
        load = pin.Inertia(tool.mass, np.array(tool.centre), np.zeros((3, 3)))
        return load + pin.Inertia(held.mass, np.array(held.position), np.zeros((3, 3))) if held else load

    def point_load(self, mass: float, centre: Sequence[float] = (0.0, 0.0, 0.0)) -> pin.Model:
        """The same chain with no mass but a small body's, kg, at a point in the TCP's frame."""
        model = self.model.copy()
        for joint in range(1, JOINTS):
            model.inertias[joint] = pin.Inertia.Zero()
        model.inertias[JOINTS] = pin.Inertia(
            mass, self.chain[-1] @ np.r_[centre, 1.0], mass * LOAD_GYRATION**2 * np.eye(3)
        )
        return model

    def model_holding(self, held: Obstacle | None) -> pin.Model:
        model = pin.buildReducedModel(self.full_model, *self.finger_lock)
        model.appendBodyToJoint(JOINTS, self.load(held), self._hand_tcp(model))
        return model

    def _hand_tcp(self, model: pin.Model) -> pin.SE3:
        return model.frames[model.getFrameId(f"{self.name}_hand_tcp")].placement.copy()

    @cached_property
    def hand_tcp(self) -> pin.SE3:
        """The hand's own TCP in the frame of joint 7."""
        return self._hand_tcp(self.model)

    @cached_property
    def chain(self) -> Array:
        """(8, 3, 4): each joint's placement in its parent, then the TCP's. Every joint turns about its z."""
        tcp = self.hand_tcp * pin.SE3(np.eye(3), np.array(self.settings.tool.offset))
        return np.array([placement.homogeneous[:3] for placement in [*self.model.jointPlacements[1:], tcp]])

    def in_joint_order(self, names: Sequence[str], values: Sequence[float], field: str) -> Array:
        """Match values to joints by name. Finger joints are passed over."""
        if len(names) != len(values):
            raise InputError(f"{field}: {len(values)} values for {len(names)} joint names")
        by_name = dict(zip(names, values, strict=True))
        if len(by_name) != len(names):
            raise InputError(f"{field}: a joint is named twice")
        for name in by_name:
            if name not in self.joint_names and name not in self.finger_names:
                raise InputError(f"{field}: {unknown('joint', name, self.joint_names)}")
        if missing := [name for name in self.joint_names if name not in by_name]:
            raise InputError(f"{field}: expected {JOINTS} joints, missing {', '.join(missing)}")
        for name in self.joint_names:
            if not np.isfinite(by_name[name]):
                raise InputError(f"{field}: {name} is {by_name[name]}, not a finite number")
        return np.array([by_name[name] for name in self.joint_names], dtype=float)

    def check_within_limits(self, position: Sequence[float] | Array, field: str) -> None:
        for name, value, low, high in zip(self.joint_names, position, self.spec.lower, self.spec.upper, strict=True):
            if not low <= value <= high:
                raise InputError(f"{field}: {name} is {value:g} rad, outside its limits [{low:g}, {high:g}]")
