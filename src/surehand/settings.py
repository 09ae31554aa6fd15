"""Every setting, with its default, range and meaning. ROS parameters and `--set` use the dotted names."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.fields import FieldInfo

from surehand.errors import InputError
from surehand.schema import Joints, Number, Point, Positive, Quaternion, Schema, exactly, unknown

RobotName = Literal["panda", "fr3"]
ControlMode = Literal["velocity", "compliant"]
Source = Literal["planner", "policy"]
Torques = Annotated[tuple[Annotated[Positive, Field(le=100)], ...], exactly(7)]

READY = (0.0, -math.pi / 4, 0.0, -3 * math.pi / 4, 0.0, math.pi / 2, math.pi / 4)


class Tool(Schema):
    """What the hand carries, in the frame of the hand's own TCP."""

    mass: Number = Field(0.0, ge=0, le=2.27, description="Declared load beyond the hand, kg.")
    centre: Point = Field((0.0, 0.0, 0.0), description="The load's centre of mass, m.")
    offset: Point = Field((0.0, 0.0, 0.0), description="The point that goals refer to, m.")
    radius: Number = Field(0.02, gt=0, le=0.2, description="Half width of the shape that reaches to the offset, m.")

    @model_validator(mode="after")
    def _stays_near_the_hand(self) -> Self:
        for name in ("centre", "offset"):
            if math.hypot(*getattr(self, name)) > 0.5:
                raise ValueError(f"{name} is more than 0.5 m from the hand; the unit is metres")
        return self


class Workspace(Schema):
    """The box, in the base frame, that the hand and the tool must stay inside."""

    lower: Point = Field((-1.5, -1.5, -1.0), description="Lowest corner, m.")
    upper: Point = Field((1.5, 1.5, 2.0), description="Highest corner, m.")

    @model_validator(mode="after")
    def _has_volume(self) -> Self:
        if any(low >= high for low, high in zip(self.lower, self.upper, strict=True)):
            raise ValueError("lower must be below upper on every axis")
        return self


class Sim(Schema):
    """What the simulator has and the controller is not told."""

    payload: Number = Field(0.0, ge=0, le=10, description="Undeclared mass at the TCP, kg.")
    payload_centre: Annotated[tuple[Annotated[Number, Field(ge=-0.1, le=0.1)], ...], exactly(3)] = Field(
        (0.0, 0.0, 0.0), description="Its centre of mass, from the TCP and along the TCP's axes, m."
    )
    friction: Number = Field(0.0, ge=0, le=10, description="Dry friction of joints 1 to 4, N m; a third in the wrist.")
    delay: Number = Field(0.0, ge=0, le=0.2, description="Command delay beyond the arm's own, s.")
    noise: Number = Field(1.0, ge=0, le=100, description="Sensor noise, as a multiple of the default.")
    mass_offset: Annotated[tuple[Annotated[Number, Field(ge=-0.9, le=0.9)], ...], exactly(3)] = Field(
        (0.0, 0.0, 0.0), description="Where a tracked object's centre of mass is, in shares of its half extents."
    )
    tracker_rate: Number = Field(30.0, ge=0, le=100, description="Poses a second of each tracked object; 0 for none.")
    tracker_noise: Number = Field(0.0015, ge=0, le=0.02, description="Their deviation, m; ten times that in rad.")
    tracker_delay: Number = Field(0.06, ge=0, le=0.5, description="How late they come, s.")
    tracker_loss: Number = Field(0.1, ge=0, le=1, description="The share of them that is lost.")


class Hardware(Schema):
    """The link to a real arm."""

    robot_ip: str = Field("", description="The arm's address. There is no default.")
    realtime: bool = Field(True, description="Refuse to run without a real-time kernel and priority.")
    collision_torque: Torques = Field(
        (20.0, 20.0, 18.0, 18.0, 16.0, 14.0, 12.0), description="Joint torques that trip the arm's own reflex, N m."
    )
    collision_wrench: Annotated[tuple[Annotated[Positive, Field(le=100)], ...], exactly(6)] = Field(
        (20.0, 20.0, 20.0, 25.0, 25.0, 25.0), description="Hand forces and torques that trip it, N and N m."
    )


class Cloud(Schema):
    """How point clouds become obstacles."""

    voxel: Number = Field(0.02, ge=0.008, le=0.1, description="Edge of a voxel, m.")
    padding: Number = Field(0.005, ge=0, le=0.1, description="Added around each filled voxel, m.")
    noise: Number = Field(0.015, ge=0, le=0.1, description="How far a point may lie from the surface that it is of, m.")
    min_points: int = Field(3, ge=1, le=255, description="Points that fill a voxel; fewer are taken for noise.")
    timeout: Number = Field(0.5, ge=0.1, le=60, description="Time without a usable cloud that stops the arm, s.")
    latency: Number = Field(0.2, ge=0, le=1, description="How old a cloud may be when it arrives, s.")
    required: bool = Field(False, description="Refuse to move before the first cloud.")
    frame: str = Field("", description="The frame of a fixed camera. Clouds may always be in the base frame.")
    position: Point = Field((0.0, 0.0, 0.0), description="That frame's origin in the base frame, m.")
    orientation: Quaternion = Field((0.0, 0.0, 0.0, 1.0), description="That frame's rotation, x y z w.")


class Tracker(Schema):
    """What to expect of the poses of tracked objects."""

    noise: Number = Field(0.002, ge=0.0001, le=0.02, description="Standard deviation of a position, m.")
    timeout: Number = Field(1.0, ge=0.2, le=10, description="Time without a usable pose that loses an object, s.")
    required: bool = Field(False, description="Stop while an object is lost. Otherwise only its own push ends.")


class Weights(Schema):
    """The weight of each cost term."""

    pose: Number = Field(1.0, ge=0, le=1e6, description="TCP distance from the reference.")
    joints: Number = Field(1.0, ge=0, le=1e6, description="Joint distance from the reference.")
    obstacles: Number = Field(100.0, ge=0, le=1e6, description="Depth inside the clearance around obstacles.")
    self_collision: Number = Field(100.0, ge=0, le=1e6, description="Depth inside the clearance between links.")
    limits: Number = Field(100.0, ge=0, le=1e6, description="Depth inside the joint margins.")
    smoothness: Number = Field(0.05, ge=0, le=1e6, description="Squared change of velocity.")
    stopping: Number = Field(20.0, ge=0, le=1e6, description="Collisions and limits on the braking tail.")
    uncertainty: Number = Field(1.0, ge=0, le=1e6, description="Spread of the particles.")


class Search(Schema):
    """The planner."""

    optimizer: Literal["cem", "mppi", "random"] = Field("cem", description="How samples update the search.")
    propagation: Literal["posterior", "point"] = Field("posterior", description="Particles, or the ensemble's mean.")
    samples: int = Field(64, ge=8, le=16384, description="Candidates in each iteration.")
    iterations: int = Field(3, ge=1, le=100, description="The most iterations in a tick.")
    threads: int = Field(1, ge=1, le=64, description="Threads that share the samples. A torch model takes one.")
    horizon: Number = Field(0.4, ge=0.1, le=2, description="Length of a plan before its braking tail, s.")
    deadline: Number = Field(0.4, gt=0, le=1, description="Share of a tick after which a live search returns.")
    guide: bool = Field(True, description="Search for a route where the straight joint-space line is blocked.")
    clearance: Number = Field(0.03, ge=0.005, le=0.2, description="Room kept around obstacles where there is any, m.")
    policy_timeout: Number = Field(0.25, gt=0, le=1, description="How long an outside command is held, s.")
    bonus: Number = Field(0.0, ge=0, le=1e6, description="Explore by a bonus of this weight, not by free energy.")
    push_force: Number = Field(15.0, gt=0, le=100, description="Force on a pushed object that ends a stroke, N.")
    cost: str = Field("", description="A cost of your own, as FILE.py:FUNCTION.")
    weights: Weights = Weights()


class Safety(Schema):
    """The gate."""

    margin: Number = Field(0.001, ge=0.0005, le=0.2, description="Least distance from the tube to an obstacle, m.")
    self_margin: Number = Field(
        0.005, ge=0.001, le=0.1, description="Least distance from the forearm and the hand to the shoulder, m."
    )
    joint_margin: Number = Field(0.002, ge=0.001, le=0.3, description="Least distance to a joint limit, rad.")
    window: Number = Field(0.5, ge=0.2, le=2, description="Length of a forecast, s. A stop must fit in it.")
    max_delay: Number = Field(0.02, ge=0, le=0.1, description="Extra delay that the braking envelope covers, s.")
    max_payload: Number = Field(2.0, ge=0, le=5, description="Undeclared load that the envelope covers, kg.")
    min_braking: Number = Field(0.85, ge=0.3, le=1, description="Weakest braking that it covers, as a share.")
    obstacle_error: Number = Field(0.05, ge=0, le=1, description="Error in the velocity of a moving obstacle, m/s.")
    contact_torque: Torques = Field(
        (30.0, 40.0, 30.0, 30.0, 9.0, 9.0, 6.0), description="External torques that count as a contact, N m."
    )
    link_timeout: Number = Field(0.5, ge=0.1, le=2, description="Silence of a stage that ends the running move, s.")


class Settings(Schema):
    """The whole stack."""

    robot: RobotName = Field("panda", description="The arm's model.")
    backend: Literal["pybullet", "franky"] = Field("pybullet", description="What the driver drives.")
    control_mode: ControlMode = Field("velocity", description="Stiff velocity control, or joint impedance.")
    scene: str = Field("", description="Scene file. Without one there is only the floor.")
    model: str = Field("", description="Model folder. Without one, the one shipped for the robot and rate.")
    calibration: str = Field("", description="Calibration file. Without one, the file in the model's folder.")
    object_models: str = Field("", description="The model of an object to push, or a folder of such models.")
    record: str = Field("", description="Folder in which each run makes a new bag. Without one, nothing is recorded.")
    source: Source = Field("planner", description="Who proposes actions at start-up.")
    commission: bool = Field(False, description="Move slowly inside wide margins, with no calibration.")
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where the planner's search runs.")
    rate: Number = Field(50.0, ge=20, le=100, description="Ticks a second. Models are shipped for 50 and 100.")
    priority: int = Field(10, ge=0, le=90, description="Lowest real-time priority of the live stages, or 0 for none.")
    speed: Number = Field(1.0, gt=0, le=1, description="Share of the velocity limits in use.")
    dynamics_factor: Number = Field(0.5, ge=0.05, le=1, description="Share of the acceleration limits in use.")
    dead_man: Number = Field(0.06, gt=0, le=0.15, description="How long the arm holds a command without the next, s.")
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Seed of the search and of the simulator's noise.")
    start: Joints = Field(READY, description="Where the simulated arm starts, rad.")
    tool: Tool = Tool()
    workspace: Workspace = Workspace()
    planner: Search = Search()
    gate: Safety = Safety()
    cloud: Cloud = Cloud()
    tracker: Tracker = Tracker()
    sim: Sim = Sim()
    hardware: Hardware = Hardware()

    @model_validator(mode="after")
    def _times_fit(self) -> Self:
        if self.dead_man <= self.period:
            raise ValueError("dead_man must be longer than a tick")
        if self.compliant and self.device == "cuda":
            raise ValueError("device: cuda does not run the compliant mode")
        if self.braking_time < 0.05:
            raise ValueError("gate.window leaves no time to stop after a tick, dead_man and gate.max_delay")
        return self

    @property
    def compliant(self) -> bool:
        return self.control_mode == "compliant"

    @property
    def period(self) -> float:
        """Length of a tick, s."""
        return 1 / self.rate

    @property
    def braking_time(self) -> float:
        """What a window leaves for the stop, s."""
        return self.gate.window - self.period - self.dead_man - self.gate.max_delay

    def ticks(self, seconds: float) -> int:
        """The number of ticks that covers a duration."""
        return math.ceil(seconds * self.rate - 1e-9)

    def override(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings, given by dotted name, replaced and checked."""
        known = [name for name, _, _ in flatten(self)]
        data = self.model_dump()
        for name, value in changes.items():
            if name not in known:
                raise InputError(unknown("setting", name, known))
            *groups, leaf = name.split(".")
            group = data
            for part in groups:
                group = group[part]
            group[leaf] = value
        return self.parse(data)


def flatten(record: Schema, prefix: str = "") -> Iterator[tuple[str, Any, FieldInfo]]:
    """Each setting's dotted name, value and declaration."""
    for name, field in type(record).model_fields.items():
        value = getattr(record, name)
        if isinstance(value, Schema):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value, field


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split `name=value`. The value stays text for the setting to read, but a list is split at its commas."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"expected KEY=VALUE, got {text!r}")
    lists = {name for name, default, _ in flatten(Settings()) if isinstance(default, tuple)}
    return name, [part.strip() for part in value.strip("[] ").split(",")] if name in lists else value
