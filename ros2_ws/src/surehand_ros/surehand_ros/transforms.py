"""Becomes robot_state_publisher, which wants as a parameter the description that the driver publishes."""

import json
import os
import sys
from pathlib import Path

import rclpy
from ament_index_python.packages import PackageNotFoundError, get_package_prefix
from rclpy.executors import ExternalShutdownException
from std_msgs.msg import String

from surehand.errors import BAD_INPUT
from surehand_ros.topics import LATCHED

PUBLISHER = "robot_state_publisher"


def wait_for_description() -> str:
    rclpy.init()
    node = rclpy.create_node(PUBLISHER)
    received: list[String] = []
    node.create_subscription(String, "robot_description", received.append, LATCHED)
    try:
        while not received:
            rclpy.spin_once(node)
        return received[0].data
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def main() -> int:
    try:
        program = Path(get_package_prefix(PUBLISHER), "lib", PUBLISHER, PUBLISHER)
        description = wait_for_description()
    except PackageNotFoundError:
        print(f"tf:=true and rviz:=true need the ROS package {PUBLISHER}, which is not installed", file=sys.stderr)
        return BAD_INPUT
    except (KeyboardInterrupt, ExternalShutdownException):
        return 0
    parameter = f"robot_description:={json.dumps(description, ensure_ascii=False)}"
    # The driver stays the description's only publisher.
    remap = "robot_description:=~/robot_description"
    os.execv(program, [str(program), *sys.argv[1:], "--ros-args", "-p", parameter, "-r", remap])
