"""What a live graph makes of frames and of parameters."""

import math
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TransformStamped
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.time import Time
from surehand_msgs import msg
from surehand_msgs.srv import Plan, UpdateScene

from benchmarks.live import LiveStack
from surehand.errors import ErrorCode
from surehand.robot.tcp import tcp_path
from surehand.scene.world import World
from surehand.settings import Settings, flatten
from surehand_ros import topics
from surehand_ros.client import box, pose
from surehand_ros.planner import PlannerNode

needs_tf = pytest.mark.skipif(not find_spec("tf2_ros"), reason="tf2_ros comes only with a full ROS 2")


@pytest.fixture(scope="module")
def stack():
    with LiveStack(settings={"gate.link_timeout": 2.0, "sim.tracker_rate": 0.0}) as live:
        yield live


def plan(stack, frame, position, orientation=(1, 0, 0, 0), stamp=0.0):
    goal = msg.Goal(pose=pose(position, orientation))
    goal.pose.header.frame_id, goal.pose.header.stamp = frame, Time(seconds=stamp).to_msg()
    return stack.client.call(Plan, "planner/plan", goal=goal)


def add_crate(stack, frame):
    crate = box("crate", (0.05, 0.05, 0.05), (2, 0, 0.5), velocity=(0.01, 0, 0))
    crate.pose.header.frame_id = frame
    return stack.client.call(UpdateScene, "scene/update", obstacles=[crate])


def test_an_unknown_frame_is_refused_by_name(stack):
    for answer in (plan(stack, "tabel", (0.4, 0, 0.4)), add_crate(stack, "tabel")):
        assert answer.error_code == ErrorCode.INVALID_INPUT and "unknown frame 'tabel'" in answer.error_msg
    assert plan(stack, "panda_link0", (0.4, 0, 0.4)).error_code == ErrorCode.SUCCESS


def turned_frame(name, x, stamp=0.0):
    """A quarter turn about z, at x along the base's own."""
    frame = TransformStamped(child_frame_id=name)
    frame.header.frame_id, frame.header.stamp = "panda_link0", Time(seconds=stamp).to_msg()
    frame.transform.translation.x = x
    frame.transform.rotation.z = frame.transform.rotation.w = math.sqrt(0.5)
    return frame


@needs_tf
def test_goals_and_obstacles_may_be_in_a_static_frame(stack, arm):
    from tf2_ros import StaticTransformBroadcaster

    client, scenes = stack.client, []
    StaticTransformBroadcaster(client.node).sendTransform(turned_frame("table", 0.5))
    client.wait(lambda: not plan(stack, "table", (0.2, 0, 0.4), stamp=5).error_code)
    end = plan(stack, "table", (0.2, 0, 0.4)).route.points[-1].positions
    assert tcp_path(arm, [end])[0] == pytest.approx((0.5, 0.2, 0.4), abs=2e-3)
    assert "zero quaternion" in plan(stack, "table", (0.2, 0, 0.4), (0, 0, 0, 0)).error_msg

    client.wait(lambda: not add_crate(stack, "table").error_code)
    client.node.create_subscription(msg.Scene, topics.SCENE, lambda each: scenes.append(each), topics.LATCHED)
    client.wait(lambda: scenes and scenes[-1].revision)
    (crate,) = World.parse_json(scenes[-1].world, "scene").scene
    assert crate.position + crate.velocity == pytest.approx((0.5, 2, 0.5, 0, 0.01, 0))
    assert crate.orientation == pytest.approx((0, 0, math.sqrt(0.5), math.sqrt(0.5)))
    client.update_scene(remove=["crate"])


@needs_tf
def test_a_tracked_pose_may_be_in_any_frame(stack):
    from tf2_ros import StaticTransformBroadcaster

    client, states, seen = stack.client, [], pose((0.6, 0, 1))
    seen.header.frame_id = "camera"
    broadcaster = StaticTransformBroadcaster(client.node)
    broadcaster.sendTransform(turned_frame("camera", 0.5))
    client.update_scene(box("tray", (0.05, 0.05, 0.05), (2, 0, 0.5), tracked=True))
    client.node.create_subscription(msg.ArmState, topics.STATE, lambda each: states.append(each), topics.NEWEST)
    tracker = client.node.create_publisher(PoseStamped, topics.OBJECTS + "tray", 1)

    def is_there():
        tracker.publish(seen)
        return states and any(np.allclose(each.pose[:3], (0.5, 0.6, 1)) for each in states[-1].objects)

    client.wait(is_there)
    client.update_scene(remove=["tray"])


@needs_tf
def test_a_moving_frame_is_taken_at_the_stamp(stack, arm):
    from tf2_ros import TransformBroadcaster

    broadcaster = TransformBroadcaster(stack.client.node)

    def is_known():
        broadcaster.sendTransform([turned_frame("belt", 0.3, stamp=10), turned_frame("belt", 0.5, stamp=12)])
        return not plan(stack, "belt", (0, 0, 0.4)).error_code

    stack.client.wait(is_known)
    for stamp, x in ((11, 0.4), (12.1, 0.5), (0, 0.5)):
        end = plan(stack, "belt", (0, 0, 0.4), stamp=stamp).route.points[-1].positions
        assert tcp_path(arm, [end])[0, 0] == pytest.approx(x, abs=2e-3)
    assert "'belt'" in plan(stack, "belt", (0, 0, 0.4), stamp=13).error_msg


def test_an_object_that_no_tracker_sees_is_reported(stack):
    stack.client.update_scene(box("lid", (0.05, 0.05, 0.05), (2, 0, 0.5), tracked=True))
    stack.client.wait(lambda: "scene/objects/lid" in stack.diagnostics.get("/safety_gate", {}).get("lost_object", ""))
    stack.client.update_scene(remove=["lid"])
    assert "no usable pose has come" in stack.log


def change(stack, name, value):
    parameter = Parameter(name, value=value).to_parameter_msg()
    return stack.client.call(SetParameters, "planner/set_parameters", parameters=[parameter]).results[0]


def test_every_setting_is_described_with_its_range(stack):
    settings = list(flatten(Settings()))
    answer = stack.client.call(DescribeParameters, "planner/describe_parameters", names=[each[0] for each in settings])
    for (name, default, _), descriptor in zip(settings, answer.descriptors, strict=True):
        assert descriptor.description, name
        if type(default) in (int, float):
            (span,) = descriptor.integer_range or descriptor.floating_point_range
            assert span.from_value <= default <= span.to_value, name


def test_weights_and_the_budget_change_live(stack):
    def cost():
        answer = plan(stack, "", (0.4, 0.3, 0.4))
        return answer.cost_values[answer.cost_names.index("smoothness")], len(answer.trajectory.points)

    smoothness, steps = cost()
    assert smoothness > 0
    for name, value in (("weights.smoothness", 0), ("horizon", 0.6), ("samples", 32), ("iterations", 2)):
        assert change(stack, f"planner.{name}", value).successful, name
    assert cost() == (0, steps + 10)
    stack.client.move_to(joints=np.add(Settings().start, 0.05))
    assert stack.position == pytest.approx(np.add(Settings().start, 0.05), abs=0.006)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("planner.weights.obstacle", 1.0, "did you mean 'planner.weights.obstacles'"),
        ("planner.weights.pose", -1.0, "pose"),
        ("planner.weights.pose", math.nan, "pose"),
        ("planner.optimizer", "cma", "'cem'"),
        ("gate.margin", 0.1, "read-only"),
    ],
)
def test_a_bad_change_is_refused(stack, name, value, cause):
    result = change(stack, name, value)
    assert not result.successful and cause in result.reason


def test_a_misspelt_parameter_ends_a_node_with_the_nearest_name(stack):
    command = [*stack.graph.processes["state_estimator"].argv, "-p", "gate.margn:=0.01"]
    result = subprocess.run(command, env=stack.environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2 and "did you mean 'gate.margin'" in result.stderr


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_size_of_the_search_is_live_only_on_the_cpu(device):
    live = {name for name, _, _ in flatten(Settings()) if PlannerNode.is_live(name, Settings(device=device))}
    assert {"planner.weights.pose", "planner.iterations"} <= live
    assert ("planner.samples" in live) == ("planner.horizon" in live) == (device == "cpu")
