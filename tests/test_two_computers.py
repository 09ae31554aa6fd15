"""Control on one computer and planning on another, over a poor link and with clocks that disagree."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest
from cable import Cable
from surehand_msgs import msg

from benchmarks.live import LiveStack, free_domain
from surehand.errors import ErrorCode
from surehand.launch.graph import Graph
from surehand.settings import READY
from surehand_ros import topics

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
AN_HOUR_BEHIND = {"LD_PRELOAD": str(FAKETIME), "FAKETIME": "-1h", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
# With this fix, Python's wait for the interpreter ends at once, and two busy threads hand it to and fro for seconds.
AN_HOUR_BEHIND["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"


@pytest.mark.skipif(not FAKETIME or os.geteuid() != 0, reason="needs root, for network namespaces, and faketime")
def test_moves_survive_delay_and_loss_and_a_partition_stops_the_arm(unhurried):
    # Fast DDS lists the network interfaces once in a process, and other tests have made it do so here.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(scenario, unhurried).result()


def scenario(settings):
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"  # these namespaces have no other link
    shared = {"settings": settings, "domain": free_domain(), "wait": False}
    stack, far = (
        LiveStack(arguments=[f"nodes:={part}", "discovery:=SUBNET"], **shared) for part in ("control", "planning")
    )
    planning = Graph(replace(process, env=process.env | AN_HOUR_BEHIND) for process in far.processes)
    assert set(planning.processes) == {"planner", "world_model"}
    with closing(Cable()) as cable, ExitStack() as running:
        cable.hosts[0].run(running.enter_context, stack)
        cable.hosts[1].run(running.enter_context, planning)
        stack.wait_until_ready()
        client, proposals = stack.client, []
        client.node.create_subscription(msg.Proposal, topics.PROPOSAL, proposals.append, topics.NEWEST)

        stack.wait_for_the_loop()

        cable.delay, cable.loss = 0.005, 0.02
        client.move_to(joints=(0.6, *READY[1:]), timeout=80)
        assert stack.measurements[-1].header.stamp.sec - proposals[-1].header.stamp.sec == pytest.approx(3600, abs=30)

        cable.delay, cable.loss = 0.0, 0.0
        for fault in ((0.0, 1.0), (0.125, 0.0)):  # cut, and then too slow for any tick
            handle = stack.start_move(joints=(-2.5, *READY[1:]), speed_scale=0.25)
            stack.wait_for_motion()
            cable.delay, cable.loss = fault
            stack.wait_for_rest()
            client.wait(lambda: client.verdict.reason == "link_lost")
            cable.delay, cable.loss = 0.0, 0.0
            assert client.finish(handle).error_code in (ErrorCode.STOPPED, ErrorCode.VETOED)
            client.reset()
            stack.wait_for_the_loop()
            assert stack.stays_still()
        client.move_to(joints=READY, timeout=80)
