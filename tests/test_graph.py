"""The five nodes on PyBullet, through real DDS."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from geometry_msgs.msg import Point
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from scheduling import may_take_priority
from sensor_msgs.msg import JointState, PointCloud2
from shape_msgs.msg import MeshTriangle
from std_msgs.msg import String
from std_srvs.srv import Trigger
from surehand_msgs import msg
from surehand_msgs.action import MoveTo
from surehand_msgs.srv import Plan, Predict, UpdateScene
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from benchmarks.camera import cloud_message, scene_points, show_arm
from benchmarks.live import NODES, PATIENCE, LiveStack
from benchmarks.referee import Referee
from surehand.errors import ErrorCode
from surehand.paths import SHARE
from surehand.scene.obstacles import Scene
from surehand.settings import READY
from surehand_ros import topics
from surehand_ros.client import Client, SurehandError, box, pose, sphere

DOWN, NAN = (1, 0, 0, 0), float("nan")
SWUNG = (1.5, *READY[1:])
NAMES = [f"panda_joint{number}" for number in range(1, 8)]
BALL = Scene.parse({"scene": [{"name": "ball", "sphere": {"radius": 0.1}, "position": (-0.1, -0.6, 0.3)}]})


@pytest.fixture(scope="module")
def running():
    with LiveStack(scene=BALL, settings={"gate.link_timeout": 2.0, "cloud.timeout": 1.0}) as stack:
        yield stack


@pytest.fixture
def stack(running):
    running.client.reset()
    running.client.select_source("planner")
    running.client.move_to(joints=READY)
    return running


def stream(stack, send, condition):
    def sent_and_met():
        send()
        stack.client.sleep(0.03)
        return condition()

    stack.client.wait(sent_and_met)


def test_a_client_can_be_closed_twice(running):
    with Client(patience=PATIENCE, domain_id=running.domain) as client:
        client.wait_until_ready()
        client.close()
    assert not client.node.context.ok()


def test_the_error_codes_are_the_cores():
    assert {code.name: getattr(msg.ErrorCode, code.name) for code in ErrorCode} == {c.name: c.value for c in ErrorCode}


def test_a_move_reports_progress_and_arrives(stack, arm):
    feedback, referee = [], Referee(arm, BALL)
    stack.client.move_to((0.45, 0.2, 0.3), DOWN, on_feedback=feedback.append)
    np.testing.assert_allclose(referee.tcp(stack.ticks(1)[0].position).translation, (0.45, 0.2, 0.3), atol=0.002)
    assert feedback[0].progress < feedback[-1].progress and feedback[0].position_error > feedback[-1].position_error
    assert stack.stays_still()


def test_joints_are_matched_by_name(stack):
    wanted = np.add(READY, [0.1, 0.05, 0, 0, 0, 0, -0.1])
    goal = msg.Goal(kind=msg.Goal.JOINTS, joints=JointState(name=NAMES[::-1], position=wanted[::-1].tolist()))
    stack.client.finish(stack.client.start(MoveTo, "planner/move_to", goal=goal))
    np.testing.assert_allclose(stack.ticks(1)[0].position, wanted, atol=0.005)


def test_bad_goals_are_refused_by_field_and_nothing_moves(stack):
    foreign = pose((0.4, 0, 0.4))
    foreign.header.frame_id = "camera"
    cases = {
        "position[1]": msg.Goal(pose=pose((0.4, NAN, 0.4))),
        "zero quaternion": msg.Goal(pose=pose((0.4, 0, 0.4), (0, 0, 0, 0))),
        "unknown frame 'camera'": msg.Goal(pose=foreign),
        "out of reach": msg.Goal(pose=pose((2, 0, 0.4))),
        "obstacle 'ball'": msg.Goal(kind=msg.Goal.POSITION, pose=pose((-0.1, -0.6, 0.3))),
        "missing panda_joint7": msg.Goal(kind=msg.Goal.JOINTS, joints=JointState(name=NAMES[:6], position=READY[:6])),
        "the kind is not JOINTS": msg.Goal(joints=JointState(name=NAMES, position=READY)),
        "speed_scale": msg.Goal(pose=pose((0.4, 0, 0.4)), speed_scale=2.0),
    }
    stack.ticks(1)
    for message, goal in cases.items():
        moved = stack.client.finish(stack.client.start(MoveTo, "planner/move_to", goal=goal))
        planned = stack.client.call(Plan, "planner/plan", goal=goal)
        assert moved.error_code and message in moved.error_msg and message in planned.error_msg
    assert not any(each.applied.any() for each in stack.measurements)


def test_a_plan_does_not_disturb_a_move_which_is_preempted_and_canceled(stack):
    first = stack.start_move(joints=SWUNG, speed_scale=0.1)
    stack.wait_for_motion()
    plan, result = stack.client.plan((0.4, -0.3, 0.3), DOWN), first.get_result_async()
    assert len(plan.trajectory.points) == len(plan.prediction.epistemic) / 7 == 21
    assert "uncertainty" in plan.cost_names and not result.done()
    second = stack.start_move(joints=(-1.5, *READY[1:]), speed_scale=0.1)
    assert stack.client.finish(first).error_code == ErrorCode.PREEMPTED
    stack.client.wait(lambda: stack.measurements[-1].velocity[0] < -0.1)
    second.cancel_goal_async()
    assert stack.client.finish(second).error_code == ErrorCode.CANCELED
    assert np.abs(stack.ticks(1)[0].velocity).max() < 0.01


def assert_stops_short(stack):
    stack.ticks(10)  # in which a move that was left to run would get under way
    stack.wait_for_rest()
    assert stack.stays_still() and stack.position[0] < SWUNG[0] - 0.5


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_call_that_is_left_by_an_exception_cancels_its_move(stack, error):
    errors = [error]

    def fail_once(_):
        if errors:
            raise errors.pop()

    with pytest.raises(error):
        stack.client.move_to(joints=SWUNG, speed_scale=0.2, on_feedback=fail_once)
    assert_stops_short(stack)


def test_ctrl_c_cancels_a_goal_that_is_not_accepted_yet(stack, monkeypatch):
    def interrupted(condition, what):
        if not condition():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stack.client, "wait", interrupted)
        stack.client.move_to(joints=SWUNG, speed_scale=0.2)
    assert_stops_short(stack)


def test_the_model_predicts(stack):
    actions = JointTrajectory(joint_names=NAMES, points=[JointTrajectoryPoint(velocities=[0.1, *[0.0] * 6])] * 50)
    answer = stack.client.call(
        Predict, "world_model/predict", state=JointState(name=NAMES, position=SWUNG), actions=actions
    )
    assert answer.prediction.mean[-7] == pytest.approx(1.599, abs=0.002)
    assert min(answer.prediction.aleatoric) > 0 < max(answer.prediction.epistemic)
    assert "actions.points" in stack.client.call(Predict, "world_model/predict").error_msg


def test_a_stop_latches_and_a_running_stream_stays_ignored_until_it_is_selected(stack):
    def send():
        stack.client.follow((0.4, 0.3, 0.4), DOWN)

    stream(stack, send, lambda: stack.measurements[-1].applied.any())
    stack.client.stop()
    stack.client.wait(lambda: stack.client.verdict.latched)
    with pytest.raises(SurehandError, match="STOPPED"):
        stack.client.move_to(joints=READY)
    stack.client.reset()
    stream(stack, send, lambda: "select_source" in stack.log)
    assert stack.stays_still()
    stack.client.select_source("planner")
    stream(stack, send, lambda: stack.measurements[-1].applied.any())


def test_each_kind_of_policy_drives_the_arm_and_silence_stops_it(stack):
    client = stack.client
    client.select_source("policy")
    stream(stack, lambda: client.send_velocity([0.3, 0, 0, 0, 0, 0, 0]), lambda: stack.position[0] > 0.1)
    stack.wait_for_rest()
    stream(stack, lambda: client.send_twist((0.1, 0, 0)), lambda: stack.position[1] > READY[1] + 0.1)
    point = JointTrajectoryPoint(positions=READY, time_from_start=Duration(seconds=0.6).to_msg())
    chunks = client.node.create_publisher(JointTrajectory, "policy/joint_trajectory", 1)
    client.wait(chunks.get_subscription_count)
    stream(
        stack,
        lambda: chunks.publish(JointTrajectory(joint_names=NAMES, points=[point])),
        lambda: stack.position[0] < 0.07,
    )
    stack.wait_for_rest()
    stream(stack, lambda: client.send_velocity([NAN] * 7), lambda: "panda_joint1 is nan" in stack.log)
    assert stack.stays_still()


def test_trajectories_are_followed(stack, arm):
    stack.client.follow_joints([0.8], [np.add(READY, 0.1)])
    np.testing.assert_allclose(stack.ticks(1)[0].position, np.add(READY, 0.1), atol=0.002)
    stack.client.follow_poses([0, 1], [(0.35, 0, 0.45), (0.4, 0, 0.45)], [DOWN] * 2)
    np.testing.assert_allclose(
        Referee(arm, BALL).tcp(stack.ticks(1)[0].position).translation, (0.4, 0, 0.45), atol=0.002
    )
    with pytest.raises(SurehandError, match=r"points\[1\].time"):
        stack.client.follow_joints([1, 1], [READY] * 2)


def test_an_acknowledged_obstacle_counts_at_once(stack):
    client, place = stack.client, (0.4, 0.3, 0.3)
    plate = msg.Obstacle(name="thing", pose=pose(place))
    plate.mesh.vertices = [Point(x=-0.2, y=-0.2, z=0.0), Point(x=0.2, y=-0.2, z=0.0), Point(y=0.2)]
    plate.mesh.triangles = [MeshTriangle(vertex_indices=[0, 1, 2])]
    for obstacle in (sphere("thing", 0.1, place), plate):
        client.update_scene(obstacle)
        with pytest.raises(SurehandError, match="obstacle 'thing'"):
            client.plan(place, DOWN)
    for fields, message in (
        ({"remove": ["thng"]}, "did you mean 'thing'"),
        ({"obstacles": [box("b", (1, 0, 1), place)]}, "size"),
    ):
        assert message in client.call(UpdateScene, "scene/update", **fields).error_msg
    client.update_scene(remove=["thing"])
    assert client.plan(place, DOWN).route.points


def test_a_full_size_cloud_is_an_obstacle_and_its_silence_stops_the_arm(stack, arm):
    random, client = np.random.default_rng(0), stack.client
    seen = Scene.parse({"scene": [{"box": {"size": (0.2, 0.2, 0.2)}, "position": (0.5, 0.3, 0.2)}]})
    show_arm(points := scene_points(seen, 400_000, random), arm, stack.position, random)
    publisher, goal = client.node.create_publisher(PointCloud2, "scene/cloud", 1), client.goal((0.5, 0.3, 0.29), DOWN)
    client.sleep(0.3)  # the filter takes any of the arm's recent places for the arm

    def is_in_the_way():
        client.sleep(0.1)
        return "the point cloud" in client.call(Plan, "planner/plan", goal=goal).error_msg

    stream(stack, lambda: publisher.publish(cloud_message(points, arm.base_frame)), is_in_the_way)
    client.wait(lambda: client.verdict.reason == "stale_scene")
    with pytest.raises(SurehandError, match="'cloud' is silent"):
        client.move_to(joints=SWUNG)

    logged = stack.log.count("stale_scene:")
    stack.graph.send_signal("world_model", signal.SIGSTOP)
    client.wait(lambda: client.verdict.reason == "stale")
    stack.graph.send_signal("world_model", signal.SIGCONT)
    client.wait(lambda: client.verdict.reason == "stale_scene")
    stack.ticks(3)
    assert stack.log.count("stale_scene:") == logged > 0, "a late tick must not make a lasting cause look new"

    client.update_scene(drop_cloud=True)
    client.move_to(joints=np.add(READY, 0.05))


def test_safety_limits_are_fixed_and_weights_are_live(stack):
    def succeeds(node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return stack.client.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0].successful

    assert not any(succeeds(node, "gate.margin", 0.0005) for node in NODES)
    assert succeeds("planner", "planner.weights.smoothness", 0.0) and not succeeds("planner", "planner.samples", 1)
    plan = stack.client.plan(joints=SWUNG)
    assert plan.cost_values[plan.cost_names.index("smoothness")] == 0
    (described,) = stack.client.call(DescribeParameters, "driver/describe_parameters", names=["rate"]).descriptors
    assert described.description and described.floating_point_range[0].to_value == 100


def test_the_standard_topics_are_there(stack):
    descriptions = []
    stack.client.node.create_subscription(String, "robot_description", descriptions.append, topics.LATCHED)
    stack.client.wait(lambda: descriptions and len(stack.diagnostics) == len(NODES))
    assert all(f'name="{name}"' in descriptions[0].data for name in stack.client.joint_state.name)
    assert len(stack.client.joint_state.position) == 9
    assert all(
        {"rate_hz", "latency_p50_ms", "missed_ticks", "fault"} <= values.keys() for values in stack.diagnostics.values()
    )
    assert "bound_miss_rate" in stack.diagnostics["/safety_gate"]
    priorities = [int(stack.diagnostics[f"/{node}"]["priority"]) for node in NODES]
    assert priorities == ([13, 11, 12, 11, 13] if may_take_priority() else [0] * len(NODES))


def test_a_second_publisher_of_commands_stops_the_arm(stack):
    handle = stack.start_move(joints=SWUNG, speed_scale=0.1)
    stack.wait_for_motion()
    intruder = stack.client.node.create_publisher(msg.Command, topics.COMMAND, 1)
    assert "a second publisher" in stack.client.finish(handle).error_msg
    with pytest.raises(SurehandError, match="a second publisher"):
        stack.client.reset()
    stack.client.node.destroy_publisher(intruder)
    assert any(stack.ticks(5) and stack.client.call(Trigger, "safety_gate/reset").success for _ in range(100))
    assert stack.stays_still()


@pytest.mark.parametrize(
    ("example", "output"), [("plain_rclpy", "arrived within"), ("pick_and_place", "holding block\nplaced")]
)
def test_the_examples_run(stack, example, output):
    command = [sys.executable, SHARE / "examples" / f"{example}.py"]
    assert (
        output
        in subprocess.run(
            command, env=stack.environment, stdout=subprocess.PIPE, text=True, check=True, timeout=200
        ).stdout
    )


def test_no_node_has_compiled_since_it_started(running):
    running.diagnostics.clear()
    running.client.wait(lambda: len(running.diagnostics) == len(NODES))
    assert {node: report["compilations"] for node, report in running.diagnostics.items()} == {
        f"/{node}": "0" for node in NODES
    }


@pytest.mark.parametrize("node", NODES)
def test_a_node_speaks_only_over_loopback_sockets(running, node):
    process = psutil.Process(running.graph.running[node].pid)
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
    assert not [each.path for each in process.memory_maps() if each.path.startswith("/dev/shm/fastrtps")]


def test_clients_of_one_process_stay_apart_and_leave_its_environment_alone(running):
    before = dict(os.environ)
    with Client(domain_id=running.domain) as first, Client(domain_id=running.domain) as second:
        assert first.node.get_name() != second.node.get_name() and dict(os.environ) == before


@pytest.mark.parametrize("node", NODES)
def test_no_node_loads_torch_for_the_shipped_model(running, stack, node):
    """Its CUDA libraries alone would take a quarter of the graph's memory."""
    assert not any("libtorch" in each.path for each in psutil.Process(running.graph.running[node].pid).memory_maps())
