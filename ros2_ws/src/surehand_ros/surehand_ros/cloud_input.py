"""`scene/cloud`: filters each point cloud off the tick, and sends the gate what it fills."""

from collections import deque

import numpy as np
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import QoSProfile
from sensor_msgs.msg import PointCloud2
from surehand_msgs import msg

from surehand.errors import InputError
from surehand.messages import ArmState, Array
from surehand.safety.clouds import CloudFilter, warm_up
from surehand.safety.space import FreeSpace
from surehand.scene.obstacles import Scene
from surehand_ros import topics
from surehand_ros.requests import require_base_frame
from surehand_ros.scene_messages import read_points, voxels_message
from surehand_ros.stage import Stage

TOPIC = "scene/cloud"


class CloudInput:
    def __init__(self, node: Stage) -> None:
        self.space = FreeSpace(node.arm, Scene())
        self.states: deque[ArmState] = deque(maxlen=node.settings.ticks(node.settings.cloud.latency) + 1)
        self._node, self._filter = node, CloudFilter(node.settings)
        self._publisher = node.create_publisher(msg.Voxels, topics.FILTERED_CLOUD, topics.LATCHED)
        self._group = MutuallyExclusiveCallbackGroup()
        self._subscribe(topics.NEWEST)
        warm_up(self.space)

    def _subscribe(self, qos: QoSProfile) -> None:
        self._subscription = self._node.create_subscription(
            PointCloud2, TOPIC, self._on_cloud, qos, callback_group=self._group
        )

    def match_publishers(self) -> None:
        """A cloud is hundreds of datagrams, and best effort loses it with any of them. Be reliable if the sender is."""
        offers = [
            each.qos_profile.reliability
            for each in self._node.get_publishers_info_by_topic(self._subscription.topic_name)
        ]
        qos = topics.NEWEST if topics.NEWEST.reliability in offers else QoSProfile(depth=1)
        if offers and qos.reliability != self._subscription.qos_profile.reliability:
            self._node.destroy_subscription(self._subscription)
            self._subscribe(qos)

    async def _on_cloud(self, cloud: PointCloud2) -> None:
        if not self.states:
            return
        space, positions = self.space.at(self.states[-1], False), np.array([state.position for state in self.states])
        try:
            boxes = await self._node.off_tick(lambda: self._boxes(cloud, space, positions))
        except InputError as error:
            self._node.refuse(TOPIC, str(error))
        else:
            self._publisher.publish(self._node.stamped(voxels_message(boxes)))

    def _boxes(self, cloud: PointCloud2, space: FreeSpace, positions: Array) -> Array:
        camera = self._node.settings.cloud.frame
        if not (from_camera := bool(camera) and cloud.header.frame_id == camera):
            require_base_frame(space.arm, cloud.header, "cloud")
        return self._filter.boxes(read_points(cloud), from_camera, space, positions)
