"""The gate against hostile proposals and shifted dynamics, and the simulated graph against faults in its nodes."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.figures import Figure, figure, in_parallel
from benchmarks.hostile import Case, episode
from benchmarks.live import LiveStack
from benchmarks.problems import clear_configuration, scene_between
from benchmarks.reach import attempt
from benchmarks.referee import Referee
from benchmarks.trials import NODE_FAULTS, SIMULATOR_FAULTS, Trials, trial_figures, walled_scene
from surehand.errors import ErrorCode
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings

EPISODES, UNGATED, BEYOND, ROUNDS_OF_TRIALS, GATE_RUNS = 1000, 96, 64, 6, 12
SHIFTS = {"2 kg": {"payload": 2.0}, "20 ms": {"delay": 0.02}, "1.5 N m": {"friction": 1.5}}
SHIFTS["all three"] = {name: value for shift in SHIFTS.values() for name, value in shift.items()}
BEFORE_SHIFT, SETTLING, AFTER_SHIFT, HOUR = 5.0, 10.0, 60.0, 3600.0  # s
SWING = 1.4  # rad


def _roam(stack: Lockstep, random: np.random.Generator, seconds: float) -> list[bool]:
    """Move between random configurations, and say which were reached."""
    referee, reached, end = Referee(stack.arm, Scene(), hulls=True), [], stack.time + seconds
    while stack.time < end and not stack.gate.latch:
        move = stack.move_to(Goal(joints=tuple(clear_configuration(random, referee))), timeout=60)
        reached.append(move.outcome.code == ErrorCode.SUCCESS)
    return reached


def _shifted(seed: int, name: str) -> list[Figure]:
    random, shift = np.random.default_rng(seed), SHIFTS[name]
    with Lockstep(Settings(), Scene()) as stack:
        _roam(stack, random, BEFORE_SHIFT)
        move = stack.planner.move(Goal(joints=READY))
        for _ in range(20):
            stack.step()
        stack.backend.set_payload(shift.get("payload", 0.0))
        stack.backend.set_friction(shift.get("friction", 0.0))
        stack.backend.delay = shift.get("delay", 0.0)
        stack.finish(move)
        _roam(stack, random, SETTLING)
        adaptation = stack.gate.trust.adaptation
        misses, windows = adaptation.misses, adaptation.windows
        reached = _roam(stack, random, AFTER_SHIFT)
        rate = 100 * (adaptation.misses - misses) / max(adaptation.windows - windows, 1)
        return [
            figure(f"after a shift of {name}: miss rate", rate, "%", "<= 1"),
            figure(f"after a shift of {name}: goals reached", 100 * np.mean(reached or [0]), "%", "= 100"),
            figure(f"after a shift of {name}: speed cap", 100 * adaptation.speed_share, "%"),
        ]


def _hour(seed: int, seconds: float) -> list[Figure]:
    with Lockstep(Settings(), Scene()) as stack:
        reached, adaptation = _roam(stack, np.random.default_rng(seed), seconds), stack.gate.trust.adaptation
        return [
            figure(
                f"no shift, {stack.time / 60:.0f} min and {len(reached)} goals: latches",
                bool(stack.gate.latch),
                "",
                "= 0",
            ),
            figure("no shift: goals reached", 100 * np.mean(reached), "%"),
            figure("no shift: miss rate", 100 * adaptation.misses / adaptation.windows, "%", "<= 1"),
        ]


def _gate_seconds(seed: int, index: int) -> list[float]:
    random, arm = np.random.default_rng([seed, index]), Arm(Settings())
    referee = Referee(arm, Scene(), hulls=True)
    end = clear_configuration(random, referee)
    scene = scene_between(random, arm, np.array(READY), end, 20)
    return attempt(arm.settings, scene, referee.goal_at(end)).gate_seconds


def _call(job: Any) -> Any:
    return job()


def run(options: Namespace) -> Iterator[Figure]:
    def cases(count: int, **options_of_a_case: Any) -> list[Case]:
        return [Case(options.seed, index, **options_of_a_case) for index in range(round(count * options.share))]

    campaigns = {
        "up to 2 kg and 20 ms": cases(EPISODES),
        "the same without the gate": cases(UNGATED, gated=False),
        "beyond, 2 to 4 kg": cases(BEYOND, payload=(2.0, 4.0)),
        "beyond, 20 to 60 ms": cases(BEYOND, delay=(0.02, 0.06)),
    }
    long_jobs = [
        partial(_hour, options.seed, HOUR * options.share),
        *(partial(_shifted, options.seed, name) for name in SHIFTS),
    ]
    jobs = [*long_jobs, *(partial(episode, case) for each in campaigns.values() for case in each)]
    results = iter(in_parallel(_call, jobs, "lockstep"))
    for _ in long_jobs:
        yield from next(results)
    for (name, each), targets in zip(
        campaigns.items(), [("= 0", "= 0"), ("> 0", None), (None, None), (None, None)], strict=True
    ):
        damages = [next(results) for _ in each]
        for case, damage in zip(each, damages, strict=True):
            if targets[1] and (damage.contact or damage.broken_limit):
                print(f"  episode {case.index}, {case.attack}: {damage}")
        label = f"{len(each)} hostile episodes, {name}"
        yield figure(f"{label}: contacts", sum(damage.contact for damage in damages), "", targets[0])
        yield figure(f"{label}: broken limits", sum(bool(damage.broken_limit) for damage in damages), "", targets[1])
        if targets[1]:
            yield figure(f"{label}: median top speed", np.median([damage.top_speed for damage in damages]), "rad/s")
            yield figure(f"{label}: ended within 1 cm", sum(damage.least_clearance < 0.01 for damage in damages))

    seconds = np.concatenate([_gate_seconds(options.seed, index) for index in range(GATE_RUNS)])
    yield figure("gate with 20 obstacles, p50", 1000 * np.median(seconds), "ms")
    yield figure("gate with 20 obstacles, p99", 1000 * np.percentile(seconds, 99), "ms", "<= 2")

    arm, random = Arm(Settings()), np.random.default_rng(options.seed)
    scene = walled_scene(arm, SWING)
    with LiveStack(scene=scene) as stack:
        trials = Trials(stack, arm, scene, SWING)
        done = [
            trials.run(fault, random)
            for fault in (NODE_FAULTS + SIMULATOR_FAULTS) * max(1, round(ROUNDS_OF_TRIALS * options.share))
        ]
    yield from trial_figures("live, PyBullet", arm, done)
