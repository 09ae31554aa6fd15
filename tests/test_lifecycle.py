"""Starting, ending and restarting the graph."""

import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from surehand_msgs import msg
from surehand_msgs.action import MoveTo
from surehand_msgs.srv import UpdateScene

from benchmarks.live import PATIENCE, LiveStack, free_domain
from surehand.errors import ErrorCode
from surehand.launch import workspace
from surehand.messages import Reason
from surehand.scene.world import World
from surehand.settings import READY, Settings
from surehand_ros import topics
from surehand_ros.client import Client, SurehandError, sphere
from surehand_ros.stage import DELIVERY_TIME

SWUNG = (2.5, *READY[1:])
OURS = [sys.executable, "-m", "surehand", "launch", "sim"]
needs_ros2 = pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 is not on PATH")
LAUNCHERS = [OURS, pytest.param(["ros2", "launch", "surehand_ros", "sim.launch.xml"], marks=needs_ros2)]


def wait_for(stack, kind, topic, condition):
    """The first message on a transient-local topic that meets a condition."""
    heard = []
    stack.client.node.create_subscription(kind, topic, lambda message: heard.append(message), topics.LATCHED)
    stack.client.wait(lambda: any(map(condition, heard)), topic)
    return next(filter(condition, heard))


@pytest.mark.parametrize("command", LAUNCHERS, ids=["surehand", "ros2"])
def test_ctrl_c_in_mid_move_ends_the_goal_and_leaves_no_process(command):
    domain, measurements = free_domain(), []
    environment = workspace.environment() | {"ROS_DOMAIN_ID": str(domain)}
    launcher = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        with Client(patience=PATIENCE, domain_id=domain) as client:
            client.node.create_subscription(msg.Measurement, topics.MEASUREMENT, measurements.append, topics.EVERY)
            result = client.start(
                MoveTo, "planner/move_to", goal=client.goal(joints=SWUNG, speed_scale=0.2)
            ).get_result_async()
            client.wait(lambda: measurements and measurements[-1].applied.any())
            children = psutil.Process(launcher.pid).children(recursive=True)
            interrupted = time.monotonic()
            os.killpg(launcher.pid, signal.SIGINT)
            client.wait(result.done)
        assert result.result().result.error_code == ErrorCode.STOPPED
        assert launcher.wait(PATIENCE) == 0
        assert time.monotonic() - interrupted > DELIVERY_TIME
        assert len(children) >= 5 and not psutil.wait_procs(children, timeout=5)[1]
    finally:
        launcher.kill()


def test_a_misspelt_parameter_ends_the_launch_with_the_nearest_name(tmp_path):
    (tmp_path / "mine.yaml").write_text("/**: {ros__parameters: {gate: {margn: 0.01}}}")
    environment = os.environ | {"ROS_DOMAIN_ID": str(free_domain())}
    ended = subprocess.run(
        [*OURS, f"config:={tmp_path / 'mine.yaml'}"], env=environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert ended.returncode == 2 and "did you mean 'gate.margin'" in ended.stderr


def test_a_restarted_node_resumes_nothing_and_a_restarted_gate_keeps_the_scene():
    with LiveStack(settings={"gate.link_timeout": 1.0}) as stack:
        stack.client.update_scene(sphere("ball", 0.1, (0.5, -0.3, 0.3)))
        for node in ("planner", "safety_gate", "driver"):
            stack.client.select_source("planner")
            stack.start_move(joints=SWUNG, speed_scale=0.1)
            stack.wait_for_motion()
            stack.graph.kill(node)
            stack.client.sleep(1.2)
            stack.restart(node)
            stack.client.reset()
            for _ in range(10):
                stack.client.follow((0.4, 0.3, 0.4), (1, 0, 0, 0))
                assert stack.stays_still(2)
        with pytest.raises(SurehandError, match="obstacle 'ball'"):
            stack.client.plan((0.5, -0.3, 0.3))


def test_a_restarted_gate_loses_no_obstacle_promise_or_stop_to_an_early_request():
    with LiveStack(settings={"gate.link_timeout": 2.0}) as stack:
        stack.client.update_scene(sphere("ball", 0.1, (0.5, -0.3, 0.3)), source="camera", lifetime=1e6)
        stack.client.stop()
        wait_for(stack, msg.Scene, topics.KEPT_SCENE, lambda scene: scene.revision)
        wait_for(stack, msg.Latch, topics.KEPT_LATCH, lambda latch: latch.reason)
        stack.graph.kill("safety_gate")
        stack.graph.send_signal("driver", signal.SIGSTOP)
        stack.graph.start("safety_gate")
        stack.connect()
        with pytest.raises(SurehandError, match="keeps the scene"):
            stack.client.update_scene(sphere("early", 0.05, (-0.5, 0, 0.3)))
        with pytest.raises(SurehandError, match="keeps the latch"):
            stack.client.reset()
        stack.verdicts.clear()
        stack.graph.send_signal("driver", signal.SIGCONT)
        stack.wait_for_the_loop()
        assert {each.reason for each in stack.verdicts} == {Reason.STOPPED}
        stack.client.reset()
        wait_for(stack, msg.Latch, topics.KEPT_LATCH, lambda latch: not latch.reason)
        stack.client.wait(lambda: stack.verdicts[-1].reason == Reason.STALE_SCENE)
        with pytest.raises(SurehandError, match="obstacle 'ball'"):
            stack.client.plan((0.5, -0.3, 0.3))
        with pytest.raises(SurehandError, match="'camera' is silent"):
            stack.client.move_to(joints=(0.2, *READY[1:]))
        stack.client.update_scene(source="camera")
        stack.client.move_to(joints=(0.2, *READY[1:]))


def test_an_update_that_waits_for_the_first_state_is_dated_by_it():
    with LiveStack(settings={"gate.link_timeout": 2.0}) as stack:
        stack.graph.send_signal("state_estimator", signal.SIGSTOP)
        stack.graph.start("safety_gate")
        stack.connect()
        wait_for(stack, msg.Scene, topics.SCENE, lambda scene: True)
        update = stack.client.node.create_client(UpdateScene, "scene/update")
        stack.client.wait(update.service_is_ready)
        update.call_async(UpdateScene.Request(obstacles=[sphere("ball", 0.1, (0.5, -0.3, 0.3))]))
        asked = stack.ticks(25)[0].tick
        stack.graph.send_signal("state_estimator", signal.SIGCONT)
        updated = wait_for(stack, msg.Scene, topics.SCENE, lambda scene: scene.revision)
        assert World.parse_json(updated.world, "scene").time >= asked * Settings().period


def test_two_stacks_in_separate_namespaces_do_not_interfere():
    domain, patient = free_domain(), {"gate.link_timeout": 2.0}
    with (
        LiveStack(settings=patient, domain=domain, namespace="/left") as left,
        LiveStack(arguments=["robot:=fr3"], settings=patient, domain=domain, namespace="/right") as right,
    ):
        right.client.stop()
        left.client.move_to(joints=(0.2, *READY[1:]))
        assert (left.ticks(1)[0].position[0], right.ticks(1)[0].position[0]) == pytest.approx((0.2, 0), abs=0.005)
        assert right.client.verdict.latched and not left.client.verdict.latched and not right.measurements[-1].fault
