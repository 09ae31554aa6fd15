"""The planner's streamed inputs: poses to follow, and an outside policy's commands."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, TwistStamped
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from surehand.errors import ErrorCode, InputError
from surehand.planning import policies
from surehand.planning.moves import Move
from surehand.planning.planner import Planner
from surehand.scene.goals import Goal
from surehand_ros import topics
from surehand_ros.executor import EachTick
from surehand_ros.frames import Frames
from surehand_ros.requests import pose_fields, read_trajectory, require_base_frame, seconds, xyz
from surehand_ros.stage import Stage

GOAL_POSE = "planner/goal_pose"


class Streams:
    def __init__(self, node: Stage, planner: Planner, frames: Frames) -> None:
        self._node, self._arm, self._planner, self._frames = node, node.arm, planner, frames
        self._moves: list[Move] = []
        node.create_subscription(PoseStamped, GOAL_POSE, self._on_pose, topics.NEWEST, callback_group=EachTick())
        self._policy(JointState, "policy/joint_velocity", self._joint_velocity)
        self._policy(TwistStamped, "policy/twist", self._twist)
        self._policy(JointTrajectory, "policy/joint_trajectory", self._joint_trajectory)

    def report_failures(self) -> None:
        for move in self._moves:
            if move.outcome and move.outcome.code not in (ErrorCode.SUCCESS, ErrorCode.PREEMPTED):
                self._node.refuse(GOAL_POSE, move.outcome.message)
        self._moves = [move for move in self._moves if move.outcome is None]

    def _on_pose(self, pose: PoseStamped) -> None:
        try:
            if move := self._planner.follow(
                Goal.parse(pose_fields(self._frames, pose)), time.monotonic(), seconds(pose.header.stamp)
            ):
                self._moves.append(move)
        except InputError as error:
            self._node.refuse(GOAL_POSE, str(error))

    def _policy(self, kind: type, topic: str, read: Callable[[Any], policies.PolicyCommand]) -> None:
        def receive(message: Any) -> None:
            try:
                self._planner.policy(read(message), time.monotonic())
            except InputError as error:
                self._planner.drop_policy()  # a sender that has gone wrong is not followed meanwhile
                self._node.refuse(topic, str(error))

        self._node.create_subscription(kind, topic, receive, topics.NEWEST, callback_group=EachTick())

    def _joint_velocity(self, message: JointState) -> policies.PolicyCommand:
        return policies.joint_velocity(self._arm.in_joint_order(message.name, message.velocity, "velocity"))

    def _twist(self, message: TwistStamped) -> policies.PolicyCommand:
        require_base_frame(self._arm, message.header, "twist")
        return policies.twist(self._arm, np.array(xyz(message.twist.linear) + xyz(message.twist.angular)))

    def _joint_trajectory(self, message: JointTrajectory) -> policies.PolicyCommand:
        if not message.points:  # by ROS's convention, a stop
            return policies.joint_velocity(np.zeros(len(self._arm.joint_names)))
        if len(message.points) > policies.MAX_CHUNK_POINTS:
            raise InputError(f"points: the limit is {policies.MAX_CHUNK_POINTS}")
        return policies.joint_trajectory(
            self._arm, read_trajectory(self._arm, message), self._planner.require_gate()[0]
        )
