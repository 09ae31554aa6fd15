"""The newest message of a topic that speaks on every tick."""

from typing import Any

from rclpy.node import Node
from rclpy.serialization import deserialize_message

from surehand_ros import topics
from surehand_ros.executor import EachTick


class Newest:
    """It is unpacked only when it is asked for, as most are never read."""

    def __init__(self, node: Node, kind: type, topic: str) -> None:
        self._kind = kind
        self._latest: Any = None  # bytes, until they are unpacked
        node.create_subscription(kind, topic, self._keep, topics.NEWEST, callback_group=EachTick(), raw=True)

    def _keep(self, data: bytes) -> None:
        self._latest = data

    @property
    def message(self) -> Any:
        """None until one has come."""
        if isinstance(self._latest, bytes):
            self._latest = deserialize_message(self._latest, self._kind)
        return self._latest
