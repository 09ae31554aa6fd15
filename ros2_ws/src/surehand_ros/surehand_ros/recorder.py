"""The recorder node. It only listens, from a process of its own, so nothing that befalls it reaches a tick."""

import time
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from surehand_msgs import msg

from surehand.errors import InputError
from surehand.recording.format import JOINT_STATES
from surehand.recording.writer import Recorder
from surehand_ros import topics
from surehand_ros.executor import EachTick
from surehand_ros.stage import Stage, run

# Best effort, or a stalled disk would make the publishers wait.
BUFFERED = QoSProfile(depth=250, reliability=ReliabilityPolicy.BEST_EFFORT)
RECORDED = (
    (topics.STATE, msg.ArmState, BUFFERED),
    (topics.VERDICT, msg.Verdict, BUFFERED),
    (topics.MEASUREMENT, msg.Measurement, BUFFERED),
    (JOINT_STATES, JointState, BUFFERED),
    (topics.SCENE, msg.Scene, topics.LATCHED),
    (topics.MODEL, msg.ActiveModel, topics.LATCHED),
)


class RecorderNode(Stage):
    def __init__(self) -> None:
        super().__init__("recorder")
        if not self.settings.record:
            raise InputError("record: name the folder to make the bag in")
        self._recorder = Recorder(self.arm)
        for topic, kind, qos in RECORDED:
            name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
            write = partial(self._write, topic, name)
            self.create_subscription(kind, topic, write, qos, callback_group=EachTick(), raw=True)
        self.get_logger().info(f"recording to {self._recorder.folder}")

    def _write(self, topic: str, kind: str, data: bytes) -> None:
        now = self.get_clock().now().nanoseconds
        self._recorder.write_raw(topic, kind, data, now)
        if topic == topics.STATE:
            self.health.served(0, 0, time.monotonic())

    def status(self) -> tuple[str, dict[str, Any]]:
        return self._recorder.error, {"bag": self._recorder.folder}

    def close(self) -> None:
        self._recorder.close()


def main() -> int:
    return run(RecorderNode)
