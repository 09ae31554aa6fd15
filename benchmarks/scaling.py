"""What a tick costs among many obstacles, or under a point cloud at 10 Hz."""

import time
from collections.abc import Iterator

import numpy as np
from sensor_msgs.msg import PointCloud2

from benchmarks.camera import cloud_message, scene_points, show_arm
from benchmarks.figures import Figure, figure
from benchmarks.live import LiveStack
from benchmarks.problems import random_obstacle
from benchmarks.realtime import driver_ticks
from benchmarks.referee import Referee
from surehand.errors import ErrorCode
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.safety.clouds import CloudFilter
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import READY, Settings

TOUR = [
    np.add(READY, [turn, lean, 0, lean, 0, 0, 0])
    for turn, lean in ((1.2, 0.7), (-1.2, 0.7), (0, 0), (-1.2, 0.7), (1.2, 0.7))
]
CLOUD_PERIOD, POINTS, LIVE_TOURS = 0.1, 400_000, 2


def crowd(arm: Arm, count: int, random: np.random.Generator) -> Scene:
    """Obstacles all round the arm, clear of the tour's stops, and smaller where they are many."""
    obstacles: list[Obstacle] = []
    while len(obstacles) < count:
        obstacle = random_obstacle(
            random, random.uniform((-0.9, -0.9, 0), (0.9, 0.9, 1.1)), size=(10 / count) ** (1 / 3)
        )
        referee = Referee(arm, Scene(scene=(obstacle,), floor=False), hulls=True, itself=False)
        if min(map(referee.clearance, TOUR)) > 0.08:
            obstacles.append(obstacle)
    return Scene(scene=tuple(obstacles))


def _tour(label: str, scene: Scene, points: int, target: str | None, random: np.random.Generator) -> Iterator[Figure]:
    """With points, the controller knows the scene only through them."""
    settings, ticks, filter_seconds, boxes = Settings(), [], [], []
    with Lockstep(settings, Scene() if points else scene) as stack:
        referee, clouds = Referee(stack.arm, scene), CloudFilter(settings)
        cloud = scene_points(scene, points, random) if points else None

        def look(tick: Tick) -> None:
            ticks.append(tick)
            if points and len(ticks) % settings.ticks(CLOUD_PERIOD) == 1:
                show_arm(cloud, stack.arm, stack.backend.position, random)
                began, recent = time.perf_counter(), np.array([each.state.position for each in ticks[-11:]])
                boxes.append(len(filled := clouds.boxes(cloud, False, stack.gate.scene.space, recent)))
                filter_seconds.append(time.perf_counter() - began)
                stack.gate.scene.set_cloud(filled, stack.time)

        referee.watch(stack.backend)
        stack.on_tick = look
        for _ in range(2):
            stack.step()
        reached = [stack.move_to(Goal(joints=tuple(stop))).outcome.code == ErrorCode.SUCCESS for stop in TOUR]
    yield figure(
        f"{label}: goals reached without contact",
        100 * np.mean(reached) * (not referee.contact()),
        "%",
        target and "= 100",
    )
    yield figure(
        f"{label}: planning, p99", 1000 * np.percentile([each.plan_seconds for each in ticks], 99), "ms", target
    )
    yield figure(f"{label}: gate, p99", 1000 * np.percentile([each.gate_seconds for each in ticks], 99), "ms")
    if points:
        yield figure(
            f"{label}: filter, off the tick, into {np.median(boxes):.0f} boxes", 1000 * np.median(filter_seconds), "ms"
        )


def _live(arm: Arm, scene: Scene, count: int, period: float, random: np.random.Generator) -> Iterator[Figure]:
    """The cloud's sender shares the cores."""
    points, reached, label = scene_points(scene, count, random), [], f"live, {count:,} points at {1 / period:g} Hz"
    with LiveStack(settings={"cloud.required": True}) as stack:
        publisher = stack.client.node.create_publisher(PointCloud2, "scene/cloud", 1)

        def look() -> None:
            show_arm(points, arm, stack.position, random)
            publisher.publish(cloud_message(points, arm.base_frame))

        stack.client.node.create_timer(period, look)
        stack.client.sleep(1.0)
        before = driver_ticks(stack)
        for stop in TOUR * LIVE_TOURS:
            reached.append(stack.client.finish(stack.start_move(joints=stop)).error_code == ErrorCode.SUCCESS)
        missed, commanded = driver_ticks(stack) - before
    yield figure(f"{label}: goals reached", 100 * np.mean(reached), "%", "= 100")
    yield figure(f"{label}: ticks missed", 100 * missed / (missed + commanded), "%")


def scaling_figures(seed: int) -> Iterator[Figure]:
    arm, random = Arm(Settings()), np.random.default_rng(seed)
    usual = crowd(arm, 25, random)
    yield from _tour("25 obstacles", usual, 0, "<= 10", random)
    yield from _tour("250 obstacles", crowd(arm, 250, random), 0, None, random)
    yield from _tour("400,000 points", usual, POINTS, "<= 10", random)
    yield from _tour("4,000,000 points", usual, 10 * POINTS, None, random)
    yield from _live(arm, usual, POINTS, CLOUD_PERIOD, random)
    yield from _live(arm, usual, 5 * POINTS, 2 * CLOUD_PERIOD, random)
