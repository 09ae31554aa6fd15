"""The live graph under a steady stream of goals: start-up, missed ticks and memory, and then while it is drawn."""

import time
from argparse import Namespace
from collections.abc import Generator, Iterator

import numpy as np
import psutil
from visualization_msgs.msg import MarkerArray

from benchmarks.figures import Figure, figure
from benchmarks.live import NODES, LiveStack
from benchmarks.problems import clear_configuration
from benchmarks.referee import Referee
from surehand.paths import SHARE
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Scene
from surehand.settings import Settings
from surehand_ros import topics
from surehand_ros.client import SurehandError

DURATION = 300.0  # s, of each of the two runs
SETTLED = 0.2  # the share of the run after which memory should be flat
SCENE = Scene.read(SHARE / "sim" / "scenes" / "bench.yaml")


def driver_ticks(stack: LiveStack) -> np.ndarray:
    """The ticks missed and the ticks commanded so far."""
    stack.diagnostics.clear()
    stack.client.wait(lambda: "/driver" in stack.diagnostics)
    return np.array([int(stack.diagnostics["/driver"][key]) for key in ("missed_ticks", "commanded_ticks")])


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def moves(stack: LiveStack, options: Namespace) -> Iterator[bool]:
    """Whether each random goal was reached. A seed gives the same goals in both runs."""
    referee, random = Referee(Arm(Settings()), SCENE, hulls=True), np.random.default_rng(options.seed)
    end = time.monotonic() + DURATION * options.share
    while time.monotonic() < end:
        goal = referee.goal_at(clear_configuration(random, referee))
        try:
            stack.client.move_to(goal.position, goal.orientation)
        except SurehandError as error:
            print(f"  {error}")
            yield False
        else:
            yield True


def _unwatched(options: Namespace) -> Generator[Figure, None, int]:
    """Returns the number of missed ticks."""
    began = time.monotonic()
    with LiveStack(scene=SCENE) as stack:
        yield figure("ready after a warm start", time.monotonic() - began, "s", "<= 10")
        processes = [psutil.Process(child.pid) for child in stack.graph.running.values()]
        before, spent, began, memory, reached = driver_ticks(stack), cpu_seconds(processes), time.monotonic(), [], []
        latencies: dict[str, list[float]] = {name: [] for name in NODES}
        for success in moves(stack, options):
            reached.append(success)
            memory.append(sum(process.memory_info().rss for process in processes) / 1e6)
            for name in NODES:
                latencies[name].append(float(stack.diagnostics.get(f"/{name}", {}).get("latency_p50_ms", "nan")))
        load = (cpu_seconds(processes) - spent) / (time.monotonic() - began)
        missed, commanded = driver_ticks(stack) - before
    yield figure(f"ticks missed of {missed + commanded}", 100 * missed / (missed + commanded), "%", "< 1")
    yield figure(f"goals reached of {len(reached)}", 100 * np.mean(reached), "%")
    yield figure("memory of all nodes (resident, shared pages counted in each)", max(memory), "MB", "< 2000")
    yield figure("memory growth after the first minute", memory[-1] - memory[int(SETTLED * len(memory))], "MB", "< 20")
    yield figure("load", load, "cores")
    for name in NODES:
        yield figure(f"{name}: work in a tick, median", np.nanmedian(latencies[name]), "ms")
    return missed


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
        reached = list(moves(stack, options))
        duration = time.monotonic() - began
        load, drawings = (cpu_seconds(viewer) - spent) / duration, sum(moment > began for moment in heard)
        missed, commanded = driver_ticks(stack) - before
    yield figure(f"while drawing: ticks missed of {missed + commanded}", missed, "ticks", f"<= {missed_unwatched}")
    yield figure(f"while drawing: goals reached of {len(reached)}", 100 * np.mean(reached), "%")
    yield figure("while drawing: drawings heard", drawings / duration, "Hz")
    yield figure("while drawing: load of the viewer", load, "cores")


def run(options: Namespace) -> Iterator[Figure]:
    with LiveStack(scene=SCENE):  # fills the caches
        pass
    missed = yield from _unwatched(options)
    yield from _watched(options, missed)
