"""The live graph under a steady stream of goals: start-up, missed ticks, pauses and memory, at each rate."""

import time
import tracemalloc
from argparse import Namespace
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
import psutil
from visualization_msgs.msg import MarkerArray

from benchmarks.figures import Figure, figure
from benchmarks.live import NODES, LiveStack
from benchmarks.problems import clear_configuration
from benchmarks.referee import Referee
from surehand.errors import ErrorCode
from surehand.paths import SHARE
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings
from surehand_ros import topics
from surehand_ros.client import Client, SurehandError

DURATION = 300.0  # s, of each of the three runs
VISITORS = 30
SETTLED = 0.2  # the share of the run after which memory should be flat
SCENE = Scene.read(SHARE / "sim" / "scenes" / "bench.yaml")


def driver_ticks(stack: LiveStack) -> np.ndarray:
    """The ticks missed and the ticks commanded so far."""
    stack.diagnostics.clear()
    stack.client.wait(lambda: "/driver" in stack.diagnostics)
    return np.array([int(stack.diagnostics["/driver"][key]) for key in ("missed_ticks", "commanded_ticks")])


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def stolen_seconds() -> float:
    """For which a virtual machine's host has taken its cores away, so far."""
    return psutil.cpu_times().steal


def moves(stack: LiveStack, options: Namespace) -> Iterator[bool]:
    """Whether each random goal was reached. A seed gives the same goals in every run."""
    referee, random = Referee(Arm(Settings()), SCENE, hulls=True), np.random.default_rng(options.seed)
    end = time.monotonic() + DURATION * options.share
    while time.monotonic() < end:
        goal = referee.goal_at(clear_configuration(random, referee))
        try:
            stack.client.move_to(goal.position, goal.orientation)
        except SurehandError as error:
            print(f"  {error}")
            if error.code == ErrorCode.STOPPED:  # or every later goal would be refused
                stack.client.reset()
            yield False
        else:
            yield True


def _unwatched(options: Namespace, rate: int) -> Generator[Figure, None, int]:
    """Returns the number of missed ticks."""
    began = time.monotonic()
    with LiveStack(scene=SCENE, arguments=[f"rate:={rate}"]) as stack:
        ready = time.monotonic() - began
        processes = [psutil.Process(child.pid) for child in stack.graph.running.values()]
        before, spent, began, memory, reached = driver_ticks(stack), cpu_seconds(processes), time.monotonic(), [], []
        reports: dict[str, list[dict[str, str]]] = defaultdict(list)
        stack.on_report = lambda name, report: reports[name].append(report)
        stolen = stolen_seconds()
        for success in moves(stack, options):
            reached.append(success)
            memory.append(sum(process.memory_info().rss for process in processes) / 1e6)
        load = (cpu_seconds(processes) - spent) / (time.monotonic() - began)
        (missed, commanded), stolen = driver_ticks(stack) - before, stolen_seconds() - stolen
        shared_out = sum(process.memory_full_info().pss for process in processes) / 1e6

    def reported(key: str, *nodes: str) -> list[float]:
        return [float(report[key]) for node in nodes for report in reports[f"/{node}"]]

    figures = [
        figure("ready after a warm start", ready, "s", "<= 10"),
        figure(f"ticks missed of {missed + commanded}", 100 * missed / (missed + commanded), "%", "< 1"),
        figure("time that the host took from the cores", stolen, "s"),
        figure(f"goals reached of {len(reached)}", 100 * np.mean(reached), "%"),
        figure("memory of all nodes (resident, shared pages in each)", max(memory), "MB", "< 2000"),
        figure("the same with shared pages divided among their users", shared_out, "MB"),
        figure("memory growth after the first minute", memory[-1] - memory[int(SETTLED * len(memory))], "MB", "< 20"),
        figure("load", load, "cores"),
        figure("lowest real-time priority of any node", min(reported("priority", *NODES))),
        figure("from a tick's start to its command, median", np.median(reported("round_trip_p50_ms", "driver")), "ms"),
        figure("the slowest of each second, median", np.median(reported("round_trip_max_ms", "driver")), "ms"),
        *(
            figure(f"{node}: work in a tick, median", np.median(reported("latency_p50_ms", node)), "ms")
            for node in NODES
        ),
        figure("longest garbage collection in any node", max(reported("longest_collection_ms", *NODES)), "ms"),
        figure("compilations after start-up in any node", max(reported("compilations", *NODES)), "", "= 0"),
        figure("most memory that a tick of all stages allocates", tick_allocation(Settings(rate=rate)) / 1e6, "MB"),
    ]
    yield from (replace(each, name=f"{rate} Hz: {each.name}") for each in figures)
    return missed


def tick_allocation(settings: Settings) -> int:
    """The most bytes that Python, NumPy and the kernels hold for one tick of a move, beyond what they held before."""
    with Lockstep(settings, SCENE) as stack:
        move, most = stack.planner.move(Goal(joints=(0.3, *READY[1:]))), 0
        stack.step()  # in lockstep, the guide runs in this one
        while move.outcome is None:
            tracemalloc.start()
            stack.step()
            most = max(most, tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    return most


def _watched(options: Namespace, missed_unwatched: int) -> Iterator[Figure]:
    with LiveStack(scene=SCENE, arguments=["markers:=true"]) as stack:
        heard: list[float] = []
        # Raw, since unpacking the markers in Python would be this listener's cost, and not the stack's.
        stack.client.node.create_subscription(
            MarkerArray, topics.MARKERS, lambda _: heard.append(time.monotonic()), topics.PUBLISHED, raw=True
        )
        stack.client.wait(lambda: heard, topics.MARKERS)
        viewer = [psutil.Process(stack.graph.running["viewer"].pid)]
        before, spent, began = driver_ticks(stack), cpu_seconds(viewer), time.monotonic()
        stolen = stolen_seconds()
        reached = list(moves(stack, options))
        duration = time.monotonic() - began
        load, drawings = (cpu_seconds(viewer) - spent) / duration, sum(moment > began for moment in heard)
        (missed, commanded), stolen = driver_ticks(stack) - before, stolen_seconds() - stolen
    yield figure(f"while drawing: ticks missed of {missed + commanded}", missed, "ticks", f"<= {missed_unwatched}")
    yield figure("while drawing: time that the host took from the cores", stolen, "s")
    yield figure(f"while drawing: goals reached of {len(reached)}", 100 * np.mean(reached), "%")
    yield figure("while drawing: drawings heard", drawings / duration, "Hz")
    yield figure("while drawing: load of the viewer", load, "cores")


def _visited(options: Namespace) -> Iterator[Figure]:
    """To DDS, each client is a program that joins the graph and leaves."""
    with LiveStack(scene=SCENE) as stack:
        before = driver_ticks(stack)
        for _ in range(visitors := max(1, round(VISITORS * options.share))):
            with Client(domain_id=stack.domain) as client:
                client.wait_until_ready()
                client.select_source("planner")
        stack.client.sleep(1.5)  # for a report from after the last
        missed, commanded = driver_ticks(stack) - before
    name = f"while {visitors} clients come and go: ticks missed of {missed + commanded}"
    yield figure(name, 100 * missed / (missed + commanded), "%", "< 1")


def run(options: Namespace) -> Iterator[Figure]:
    with LiveStack(scene=SCENE):  # fills the caches
        pass
    if options.rate != 100:
        missed = yield from _unwatched(options, 50)
        yield from _watched(options, missed)
        yield from _visited(options)
    if options.rate != 50:
        yield from _unwatched(options, 100)
