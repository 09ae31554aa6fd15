"""The live graph under a steady stream of goals: start-up, missed ticks and memory."""

import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.figures import Figure, figure
from benchmarks.live import NODES, LiveStack
from benchmarks.problems import clear_configuration
from benchmarks.referee import Referee
from surehand.paths import SHARE
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Scene
from surehand.settings import Settings
from surehand_ros.client import SurehandError

DURATION = 300.0  # s
SETTLED = 0.2  # the share of the run after which memory should be flat


def driver_ticks(stack: LiveStack) -> np.ndarray:
    """The ticks missed and the ticks commanded so far."""
    stack.diagnostics.clear()
    stack.client.wait(lambda: "/driver" in stack.diagnostics)
    return np.array([int(stack.diagnostics["/driver"][key]) for key in ("missed_ticks", "commanded_ticks")])


def run(options: Namespace) -> Iterator[Figure]:
    scene, random = Scene.read(SHARE / "sim" / "scenes" / "bench.yaml"), np.random.default_rng(options.seed)
    referee = Referee(Arm(Settings()), scene, hulls=True)
    with LiveStack(scene=scene):  # fills the caches
        pass
    began = time.monotonic()
    with LiveStack(scene=scene) as stack:
        yield figure("ready after a warm start", time.monotonic() - began, "s", "<= 10")
        processes = [psutil.Process(child.pid) for child in stack.graph.running.values()]
        before, began, memory, reached = driver_ticks(stack), time.monotonic(), [], []
        latencies: dict[str, list[float]] = {name: [] for name in NODES}
        while time.monotonic() - began < DURATION * options.share:
            goal = referee.goal_at(clear_configuration(random, referee))
            try:
                reached.append(bool(stack.client.move_to(goal.position, goal.orientation)))
            except SurehandError as error:
                reached.append(False)
                print(f"  {error}")
            memory.append(sum(process.memory_info().rss for process in processes) / 1e6)
            for name in NODES:
                latencies[name].append(float(stack.diagnostics.get(f"/{name}", {}).get("latency_p50_ms", "nan")))
        missed, commanded = driver_ticks(stack) - before
        load = sum(sum(process.cpu_times()[:2]) for process in processes) / (time.monotonic() - began)
    yield figure(f"ticks missed of {missed + commanded}", 100 * missed / (missed + commanded), "%", "< 1")
    yield figure(f"goals reached of {len(reached)}", 100 * np.mean(reached), "%")
    yield figure("memory of all nodes (resident, shared pages counted in each)", max(memory), "MB", "< 2000")
    yield figure("memory growth after the first minute", memory[-1] - memory[int(SETTLED * len(memory))], "MB", "< 20")
    yield figure("load", load, "cores")
    for name in NODES:
        yield figure(f"{name}: work in a tick, median", np.nanmedian(latencies[name]), "ms")
