"""What users send, checked and turned into the core's types, and what they get back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pinocchio as pin
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from surehand_msgs import msg
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint, MultiDOFJointTrajectory

from surehand.errors import ErrorCode, InputError
from surehand.messages import ArmState, Array
from surehand.robot.arm import Arm
from surehand.scene.goals import Goal
from surehand.scene.trajectories import MAX_POINTS, Trajectory
from surehand_ros.frames import Frames

GOAL_OPTIONS = (
    "position_tolerance",
    "orientation_tolerance",
    "joint_tolerance",
    "speed_scale",
    "linear",
    "approach",
    "max_tilt",
    "explore",
    "sharpness",
)


@contextmanager
def answering(response: Any) -> Iterator[None]:
    """Put an InputError into a response's error fields."""
    try:
        yield
    except InputError as error:
        response.error_code, response.error_msg = int(error.code), str(error)


def require_base_frame(arm: Arm, header: Header, field: str) -> None:
    if header.frame_id not in ("", arm.base_frame):
        raise InputError(f"{field}.header.frame_id: unknown frame {header.frame_id!r}; expected {arm.base_frame!r}")


def pose_fields(frames: Frames, stamped: PoseStamped, field: str = "pose", **vectors: Any) -> dict[str, Any]:
    """A pose's position and orientation, and any vectors along its frame's axes, in the base frame."""
    fields = {"position": xyz(stamped.pose.position), "orientation": xyz(stamped.pose.orientation, "xyzw"), **vectors}
    if (frame := frames.placement(stamped.header, field)) is None:
        return fields
    # Not normalised, so that a zero quaternion is still refused.
    turn = pin.Quaternion(frame.rotation) * pin.Quaternion(np.array(fields["orientation"]))
    turned = {name: (frame.rotation @ vector).tolist() for name, vector in vectors.items()}
    return {
        "position": frame.act(np.array(fields["position"])).tolist(),
        "orientation": turn.coeffs().tolist(),
        **turned,
    }


def read_goal(arm: Arm, frames: Frames, goal: msg.Goal) -> Goal:
    fields = {name: value for name in GOAL_OPTIONS if (value := getattr(goal, name)) != 0}
    if bool(goal.object) != (goal.kind == msg.Goal.OBJECT):
        raise InputError("kind: OBJECT and an object's name go together")
    if goal.kind == msg.Goal.JOINTS:
        fields["joints"] = arm.in_joint_order(goal.joints.name, goal.joints.position, "joints").tolist()
    elif goal.kind not in (msg.Goal.POSE, msg.Goal.POSITION, msg.Goal.OBJECT):
        raise InputError(f"kind: {goal.kind} is none of POSE, POSITION, JOINTS and OBJECT")
    elif goal.joints.name or goal.joints.position:
        raise InputError("kind: joints are given, but the kind is not JOINTS")
    else:
        fields |= pose_fields(frames, goal.pose) | {"object": goal.object}
        if goal.kind != msg.Goal.POSE:
            del fields["orientation"]
    return Goal.parse(fields)


def read_state(arm: Arm, given: JointState, present: ArmState | None) -> ArmState:
    """The state in a request, or else the present one."""
    if not (given.name or given.position or given.velocity):
        if present is None:
            raise InputError("state: none is given, and none has come from the estimator", ErrorCode.NOT_READY)
        return present
    state = ArmState.at_rest(arm.in_joint_order(given.name, given.position, "state.position"))
    arm.check_within_limits(state.position, "state.position")
    if not given.velocity:
        return state
    velocity = read_velocity(arm, given.name, given.velocity, "state.velocity")
    return replace(state, velocity=velocity, ramp=velocity, applied=velocity)


def read_velocity(arm: Arm, names: list[str], values: list[float], field: str) -> Array:
    velocity = arm.in_joint_order(names, values, field)
    if (over := np.abs(velocity) > arm.limits.velocity).any():
        joint = int(over.argmax())
        raise InputError(f"{field}: {arm.joint_names[joint]} is over its limit of {arm.limits.velocity[joint]} rad/s")
    return velocity


def seconds(time: Any) -> float:
    return float(time.sec + 1e-9 * time.nanosec)


def xyz(vector: Any, keys: str = "xyz") -> tuple[float, ...]:
    return tuple(getattr(vector, key) for key in keys)


def read_trajectory(
    arm: Arm, joints: JointTrajectory, poses: MultiDOFJointTrajectory | None = None, path_tolerance: float = 0.0
) -> Trajectory:
    given = [each for each in (joints, poses) if each and each.points]
    if len(given) != 1 or len(given[0].points) > MAX_POINTS:
        raise InputError(f"points: give either joint points or poses, from 1 to {MAX_POINTS} of them")
    if not joints.points:
        require_base_frame(arm, given[0].header, "multi_dof_trajectory")
    points = []
    for index, point in enumerate(given[0].points):
        fields: dict[str, Any] = {"time": seconds(point.time_from_start)}
        if joints.points:
            fields["joints"] = arm.in_joint_order(
                joints.joint_names, point.positions, f"points[{index}].positions"
            ).tolist()
            if point.velocities:
                fields["velocities"] = read_velocity(
                    arm, joints.joint_names, point.velocities, f"points[{index}].velocities"
                ).tolist()
        elif len(point.transforms) == 1:
            fields |= {
                "position": xyz(point.transforms[0].translation),
                "orientation": xyz(point.transforms[0].rotation, "xyzw"),
            }
        else:
            raise InputError(f"points[{index}].transforms: expected one, the TCP's, got {len(point.transforms)}")
        points.append(fields)
    return Trajectory.parse({"points": points} | ({"path_tolerance": path_tolerance} if path_tolerance else {}))


def trajectory(arm: Arm, positions: Array, period: float = 0.0) -> JointTrajectory:
    """(n, 7) positions, the first of them one period from now."""
    points = [JointTrajectoryPoint(positions=row) for row in positions.tolist()]
    for step, point in enumerate(points, start=1):
        point.time_from_start.sec, point.time_from_start.nanosec = divmod(round(1e9 * period * step), 10**9)
    return JointTrajectory(header=Header(frame_id=arm.base_frame), joint_names=arm.joint_names, points=points)
