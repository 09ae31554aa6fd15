"""`scene/objects/NAME`: where the estimator hears a tracker, and where the simulator is one."""

import time
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration

from surehand.drivers.bullet_tracker import BulletTracker
from surehand.errors import InputError
from surehand.estimation.objects import ObjectFilter, Sighting
from surehand.scene.obstacles import Scene
from surehand_ros import topics
from surehand_ros.client import pose
from surehand_ros.executor import EachTick
from surehand_ros.frames import Frames
from surehand_ros.requests import pose_fields
from surehand_ros.stage import Stage


class ObjectInput:
    def __init__(self, node: Stage, objects: ObjectFilter) -> None:
        self.ticked = 0.0  # time.monotonic() of the newest tick
        self._node, self._objects = node, objects
        self._frames: Frames | None = None  # listening to TF costs every tick, so it waits for the first object
        self._subscriptions: dict[str, Any] = {}

    def set_scene(self, scene: Scene) -> None:
        self._objects.set_scene(scene)
        node, names = self._node, {each.name for each in self._objects.states}
        for name in self._subscriptions.keys() - names:
            node.destroy_subscription(self._subscriptions.pop(name))
        for name in names - self._subscriptions.keys():
            self._frames = self._frames or Frames(node, node.arm.base_frame)
            receive = partial(self._on_pose, self._frames, name)
            self._subscriptions[name] = node.create_subscription(
                PoseStamped, topics.OBJECTS + name, receive, topics.EVERY, callback_group=EachTick()
            )

    def _on_pose(self, frames: Frames, name: str, message: PoseStamped) -> None:
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec  # rclpy's Time raises if negative
        age = (self._node.get_clock().now().nanoseconds - stamp) / 1e9 if stamp else 0.0
        try:
            fields = pose_fields(frames, message) | {"age": age - (time.monotonic() - self.ticked)}
            self._objects.see(name, Sighting.parse(fields))
        except InputError as error:
            self._objects.refuse(name, str(error))
            self._node.refuse(topics.OBJECTS + name, str(error))


class TrackerOutput:
    def __init__(self, node: Stage, tracker: BulletTracker) -> None:
        self._node, self._tracker = node, tracker
        self._publishers: dict[str, Any] = {}

    def publish(self, arm_time: float) -> None:
        node = self._node
        for name, numbers, age in self._tracker.arrivals(arm_time):
            if name not in self._publishers:
                self._publishers[name] = node.create_publisher(PoseStamped, topics.OBJECTS + name, topics.PUBLISHED)
            message = node.stamped(pose(numbers[:3].tolist(), numbers[3:].tolist()))
            message.header.stamp = (node.get_clock().now() - Duration(seconds=age)).to_msg()
            self._publishers[name].publish(message)
