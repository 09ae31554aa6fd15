"""Where a user's frame is, through TF where tf2_ros is installed. A look-up never waits."""

import numpy as np
import pinocchio as pin
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from surehand.errors import InputError

try:
    import tf2_ros
except ImportError:
    tf2_ros = None

NEWEST_LAG = 0.2  # s by which a stamp may be ahead of the newest transform


class Frames:
    def __init__(self, node: Node, base: str) -> None:
        self._base = base
        self._buffer = tf2_ros.Buffer() if tf2_ros else None
        self._listener = tf2_ros.TransformListener(self._buffer, node) if tf2_ros else None

    def placement(self, header: Header, field: str) -> pin.SE3 | None:
        """The header's frame in the base frame, or None for the base itself. A zero stamp takes the newest."""
        frame, field = header.frame_id, f"{field}.header.frame_id"
        if frame in ("", self._base):
            return None
        if self._buffer is None:
            raise InputError(f"{field}: unknown frame {frame!r}; expected {self._base!r}, as tf2_ros is not installed")
        try:
            found = self._buffer.lookup_transform(self._base, frame, Time())
            stamp, newest = Time.from_msg(header.stamp), Time.from_msg(found.header.stamp)
            lag = (stamp - newest).nanoseconds / 1e9
            if stamp.nanoseconds and newest.nanoseconds and not 0 <= lag <= NEWEST_LAG:  # a static one has no stamp
                found = self._buffer.lookup_transform(self._base, frame, stamp)
        except (tf2_ros.TransformException, ValueError) as error:
            raise InputError(f"{field}: unknown frame {frame!r}; TF says: {error}") from None
        shift, turn = found.transform.translation, found.transform.rotation
        quaternion = pin.Quaternion(turn.w, turn.x, turn.y, turn.z).normalized()
        return pin.SE3(quaternion.matrix(), np.array([shift.x, shift.y, shift.z]))
