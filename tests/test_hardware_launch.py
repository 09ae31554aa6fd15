"""hardware.launch.xml, with the real franky client against franky-sim."""

import numpy as np
import pytest

from benchmarks.hardware import commission, hardware_stack
from benchmarks.live import NODES, LiveStack
from surehand.errors import ErrorCode
from surehand.settings import READY
from surehand_ros.client import SurehandError

PATIENT = {"gate.link_timeout": 2.0}


def shape_of(stack):
    """Each node's services, and its topics with their qualities of service."""
    node = stack.client.node
    stack.client.wait(lambda: len(stack.diagnostics) == len(NODES))
    stack.client.sleep(1.0)
    shape = {
        (name, *service[:1], *service[1])
        for name in NODES
        for service in node.get_service_names_and_types_by_node(name, "/")
    }
    for topic, _ in node.get_topic_names_and_types():
        for end in node.get_publishers_info_by_topic(topic) + node.get_subscriptions_info_by_topic(topic):
            if end.node_name != node.get_name():
                shape.add((end.node_name, topic, end.topic_type, end.endpoint_type, str(end.qos_profile)))
    return shape


def test_it_is_the_simulators_graph_and_without_its_own_calibration_nothing_moves(rig):
    with LiveStack(arguments=["robot:=fr3"], settings=PATIENT) as stack:
        simulated = shape_of(stack)
    with hardware_stack(rig, **PATIENT) as stack:
        assert shape_of(stack) == simulated
        assert {entry[0] for entry in simulated} == set(NODES)
        with pytest.raises(SurehandError, match=r"backend 'pybullet', not 'franky'.*surehand commission"):
            stack.client.move_to(joints=np.add(READY, 0.1))
    assert rig.status()["motions"] == 0


def test_commissioning_puts_its_calibration_in_force_and_a_reflex_latches(rig, unhurried):
    """One stage, as each takes 20 stops in real time. test_commissioning.py has the faster ones."""
    with hardware_stack(rig, "commission:=true", speed=0.15, **unhurried) as stack:
        stack.client.follow((0.4, 0, 0.4), (1, 0, 0, 0))
        assert stack.stays_still() and stack.client.verdict.speed_cap[0] == pytest.approx(0.15 * 2.62)
        calibration = commission(stack, "--alpha", "0.2")
        stack.ticks(2)
        assert 0.1 < calibration.speed <= 0.15 and calibration.context.robot_ip == rig.address
        assert not stack.client.verdict.commissioning
        assert stack.client.verdict.speed_cap[0] <= calibration.speed * 2.62 + 1e-9

        handle = stack.start_move(joints=(2.0, *READY[1:]))
        stack.wait_for_motion()
        rig.reflex()
        result = stack.client.finish(handle)
        assert (result.error_code, "cartesian_reflex" in result.error_msg) == (ErrorCode.STOPPED, True)
        stack.client.reset()
        assert stack.stays_still()
        stack.client.move_to(joints=READY)
        np.testing.assert_allclose(rig.history(rig.now()).position[-1], READY, atol=0.005)
        assert stack.client.grip(0.04).position == pytest.approx(0.04, abs=0.003)
