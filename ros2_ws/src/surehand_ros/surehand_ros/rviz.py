"""Becomes RViz2, with the shipped layout and the arm's base as its fixed frame."""

import os
import shutil
import sys

import rclpy

from surehand.errors import BAD_INPUT
from surehand.paths import SHARE
from surehand.settings import Settings
from surehand_ros.priority import give_way

LAYOUT = SHARE / "config" / "rviz" / "surehand.rviz"
MISSING = (
    "rviz:=true needs RViz2, and no rviz2 is on PATH. Install ros-jazzy-rviz2 and source ROS 2, "
    "or use gui:=true, which needs neither."
)


def main() -> int:
    if not (program := shutil.which("rviz2")):
        print(MISSING, file=sys.stderr)
        return BAD_INPUT
    rclpy.init()
    node = rclpy.create_node("rviz")
    robot, namespace = node.declare_parameter("robot", Settings().robot).value, node.get_namespace()
    node.destroy_node()
    rclpy.shutdown()
    give_way()
    os.execv(program, [program, "-d", str(LAYOUT), "-f", f"{robot}_link0", "--ros-args", "-r", f"__ns:={namespace}"])
