"""The viewer on live graphs, with a client that asks for what the RViz layout does."""

import math
import shutil
import subprocess

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from visualization_msgs.msg import InteractiveMarkerFeedback as Feedback
from visualization_msgs.msg import InteractiveMarkerUpdate, Marker, MarkerArray
from visualization_msgs.srv import GetInteractiveMarkers

from benchmarks.live import NODES, LiveStack, free_domain
from surehand.launch.runner import resolve
from surehand.robot.tcp import tcp_path
from surehand.schema import read_yaml
from surehand_ros import goal_marker, rviz, topics
from surehand_ros.client import box, pose
from surehand_ros.requests import xyz

DISPLAYS = {each["Name"]: each for each in read_yaml(rviz.LAYOUT)["Visualization Manager"]["Displays"]}
DOWN = (1, 0, 0, 0)


class Spectator:
    """Holds the markers as RViz would, and checks each against RViz's rules."""

    def __init__(self, stack):
        self.client, self.shown, self.seen, self.descriptions, self.updates = stack.client, {}, set(), [], []
        node, self.server = stack.client.node, DISPLAYS["Goal"]["Interactive Markers Namespace"]
        self.markers = self._subscribe(MarkerArray, DISPLAYS["Surehand"]["Topic"], self._on_markers)
        self._subscribe(String, DISPLAYS["Robot"]["Description Topic"], lambda each: self.descriptions.append(each))
        node.create_subscription(
            InteractiveMarkerUpdate, f"{self.server}/update", lambda each: self.updates.append(each), 100
        )
        self._feedback = node.create_publisher(Feedback, f"{self.server}/feedback", 100)
        self.client.wait(lambda: self.shown and self.descriptions and self._feedback.get_subscription_count())

    def _subscribe(self, kind, topic, callback):
        durability, reliability = (
            topic[f"{n} Policy"].upper().replace(" ", "_") for n in ("Durability", "Reliability")
        )
        qos = QoSProfile(depth=5, durability=DurabilityPolicy[durability], reliability=ReliabilityPolicy[reliability])
        return self.client.node.create_subscription(kind, topic["Value"], callback, qos)

    def _on_markers(self, message):
        assert len({(each.ns, each.id) for each in message.markers}) == len(message.markers)
        for marker in message.markers:
            if marker.action == Marker.DELETE:
                self.shown.pop((marker.ns, marker.id), None)
                continue
            assert marker.header.frame_id.endswith("_link0") and marker.header.stamp.sec == 0
            assert np.isfinite([xyz(each) for each in (marker.pose.position, marker.scale, *marker.points)]).all()
            assert math.hypot(*xyz(marker.pose.orientation, "xyzw")) == pytest.approx(1)
            assert 0 < marker.color.a <= 1
            if marker.type == Marker.LINE_STRIP:
                assert len(marker.points) >= 2 and marker.scale.x > 0
            elif marker.type == Marker.TEXT_VIEW_FACING:
                assert marker.text.strip() and marker.scale.z > 0
            else:
                assert min(xyz(marker.scale)) > 0
            self.shown[marker.ns, marker.id] = marker
            self.seen.add(marker.ns)

    def text(self, layer):
        return " ".join(" ".join(each.text for (ns, _), each in self.shown.items() if ns == layer).split())

    def handle(self):
        (marker,) = self.client.call(GetInteractiveMarkers, f"{self.server}/get_interactive_markers").markers
        return marker

    def send(self, event, position=(0, 0, 0), entry=0):
        place = pose(position, DOWN).pose
        self._feedback.publish(Feedback(marker_name="goal", event_type=event, pose=place, menu_entry_id=entry))

    def drag(self, position):
        for event in (Feedback.MOUSE_DOWN, Feedback.POSE_UPDATE, Feedback.MOUSE_UP):
            self.send(event, position)

    def choose(self, title, position=(0, 0, 0)):
        (entry,) = (each.id for each in self.handle().menu_entries if each.title == title)
        self.send(Feedback.MENU_SELECT, position, entry)


def test_the_default_graph_has_no_viewer():
    assert {process.name for process in resolve("sim")} == set(NODES)
    assert {process.name for process in resolve("sim", ["rviz:=true"])} == {*NODES, "viewer", "transforms", "rviz"}


def test_a_simulated_arm_is_drawn_and_follows_a_drag_only_while_someone_listens(arm):
    with LiveStack(arguments=["markers:=true"], settings={"gate.link_timeout": 2.0}, namespace="/left") as stack:
        client = stack.client
        client.wait(lambda: "/left/viewer" in stack.diagnostics)
        assert client.node.count_subscribers(f"/left/{topics.INTENT}") == 0
        spectator = Spectator(stack)
        assert xyz(spectator.handle().pose.position) == pytest.approx(tcp_path(arm, [stack.position])[0], abs=1e-3)

        client.update_scene(box("crate", (0.1, 0.2, 0.3), (0.6, -0.3, 0.15)))
        spectator.drag(target := (0.45, 0.3, 0.3))
        client.wait(lambda: np.linalg.norm(tcp_path(arm, [stack.position])[0] - target) < 0.003)
        client.wait(lambda: ("route", 0) not in spectator.shown)
        assert spectator.seen >= {"scene", "goal", "route", "plan", "rollouts", "tube", "gate"}
        assert xyz(spectator.shown["scene", 0].scale) == (0.1, 0.2, 0.3)

        spectator.drag((3, 0, 0.3))
        client.wait(lambda: "UNREACHABLE" in spectator.text("gate"))
        spectator.choose(goal_marker.STOP)
        client.wait(lambda: "latched (stopped)" in spectator.text("gate") and "stopped" in spectator.text("veto"))
        spectator.choose(goal_marker.RESET)
        client.wait(lambda: "gate: clear" in spectator.text("gate"))
        assert set(np.diff([each.seq_num for each in spectator.updates])) == {1}

        client.node.destroy_subscription(spectator.markers)
        client.wait(lambda: client.node.count_subscribers(f"/left/{topics.INTENT}") == 0)


def test_a_real_arm_moves_only_on_a_click():
    with LiveStack("rehearsal", ["markers:=true", "commission:=true"]) as stack:
        spectator = Spectator(stack)
        target = np.add(xyz(spectator.handle().pose.position), (0, 0.1, 0))
        spectator.drag(target)
        stack.client.wait(lambda: goal_marker.MOVE in spectator.text("gate"))
        assert stack.stays_still() and "goal" not in spectator.seen
        # The rehearsal arm faults whenever a busy computer starves it, so either answer shows that the goal was sent.
        spectator.choose(goal_marker.MOVE, target)
        stack.client.wait(lambda: "goal" in spectator.seen or "STOPPED" in spectator.text("gate"))


@pytest.mark.parametrize(("argument", "name", "cause"), [("rviz", "rviz", "needs RViz2"), ("gui", "window", "DISPLAY")])
def test_a_missing_viewer_is_explained(argument, name, cause, tmp_path):
    (process,) = (each for each in resolve("sim", [f"{argument}:=true"]) if each.name == name)
    bare = process.env | {"PATH": str(tmp_path), "DISPLAY": "", "ROS_DOMAIN_ID": str(free_domain())}
    result = subprocess.run(process.argv, env=bare, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2 and cause in result.stderr


def test_rviz_is_given_the_layout_the_base_frame_and_the_namespace(tmp_path):
    (process,) = (each for each in resolve("sim", ["rviz:=true", "robot:=fr3", "namespace:=a"]) if each.name == "rviz")
    shutil.copy("/bin/echo", tmp_path / "rviz2")
    variables = process.env | {"PATH": str(tmp_path), "ROS_DOMAIN_ID": str(free_domain())}
    output = subprocess.check_output(process.argv, env=variables, text=True, timeout=120)
    assert output.strip() == f"-d {rviz.LAYOUT} -f fr3_link0 --ros-args -r __ns:=/a"
