"""Random pose goals among obstacles, and the coverage of the gate's bound, in lockstep with each shipped model."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.figures import Figure, figure, in_parallel
from benchmarks.problems import clear_configuration, scene_between
from benchmarks.referee import Referee
from surehand.kernels.envelope import hand_shares
from surehand.kernels.follow import HAND_SHARE
from surehand.learning.calibrate import scores
from surehand.learning.collect import collect
from surehand.learning.episodes import moving_windows, stop_windows
from surehand.messages import Array
from surehand.models.store import load_model
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.safety.calibration import load_calibration
from surehand.safety.conformal import coverage
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import Settings

GOALS, FRESH_BATCHES, EPISODES_A_BATCH = 200, 20, 15
HOLD_TIME = 0.5  # s
FULL_SPEED = 0.9  # of the speed cap, or of the hand's limit where that comes first
FRESH_SEEDS = 1_000_000  # far from those that made the shipped models


@dataclass(frozen=True)
class Attempt:
    """One goal, as the referee saw it."""

    miss: tuple[float, float]  # m and degrees
    at_rest: bool
    contact: bool
    broken_limit: str
    message: str
    seconds: float  # of the arm's time, plus the guide's, for which a live arm waits
    vetoed: int
    plan_seconds: list[float]
    gate_seconds: list[float]
    guide_seconds: float
    creep: float  # rad, while holding the goal

    def solved(self, distance: float, degrees: float) -> bool:
        within = self.miss[0] <= distance and self.miss[1] <= degrees
        return within and self.at_rest and not self.contact and not self.broken_limit


def attempt(settings: Settings, scene: Scene, goal: Goal) -> Attempt:
    ticks: list[Tick] = []
    with Lockstep(settings, scene) as stack:
        referee = Referee(stack.arm, scene)
        referee.watch(stack.backend)
        stack.on_tick = ticks.append
        move = stack.move_to(goal)
        stack.on_tick, arrived, at_rest = None, len(referee.positions) - 1, np.abs(stack.backend.velocity).max() < 0.01
        for _ in range(settings.ticks(HOLD_TIME)):
            stack.step()
    return Attempt(
        miss=referee.miss(goal, referee.positions[-1]),
        at_rest=bool(at_rest),
        contact=referee.contact(),
        broken_limit=referee.broken_limit(),
        message=move.outcome.message,
        seconds=len(ticks) * settings.period + sum(tick.guide_seconds for tick in ticks),
        vetoed=sum(not tick.verdict.admitted for tick in ticks),
        plan_seconds=[tick.plan_seconds for tick in ticks],
        gate_seconds=[tick.gate_seconds for tick in ticks],
        guide_seconds=sum(tick.guide_seconds for tick in ticks),
        creep=float(np.ptp(referee.positions[arrived:], axis=0).max()),
    )


def problem(robot: str, seed: int, index: int, rate: float = Settings().rate) -> tuple[Settings, Scene, Goal]:
    """Every other one starts at a random configuration, not at the ready pose."""
    random, arm = np.random.default_rng([seed, index]), Arm(Settings(robot=robot))
    referee = Referee(arm, Scene(), hulls=True)
    start = clear_configuration(random, referee) if index // 4 % 2 else np.array(arm.settings.start)
    end = clear_configuration(random, referee)
    scene = scene_between(random, arm, start, end, index % 4)
    return Settings(robot=robot, rate=rate, start=tuple(start), seed=index), scene, referee.goal_at(end)


def _reach(case: tuple[str, int, int, float]) -> Attempt:
    return attempt(*problem(*case))


def _fresh_scores(case: tuple[Settings, int]) -> list[tuple[Array, Array]]:
    """For each fresh episode, the scores of its windows in motion and of its stops from full speed."""
    settings, seed = case
    arm, calibration = Arm(settings), load_calibration(settings)
    model, cap, results = load_model(arm), arm.speed_cap(calibration.speed), []
    for episode in collect(settings, model, calibration, EPISODES_A_BATCH, seed):
        fast = [
            window
            for window in stop_windows(arm, episode)
            if np.abs(window.actions[arm.hold] / cap).max() >= FULL_SPEED
            or hand_shares(arm.limits, arm.chain, window.positions, window.actions)[arm.hold] >= FULL_SPEED * HAND_SHARE
        ]
        results.append((scores(arm, model, moving_windows(arm, episode)), scores(arm, model, fast)))
    return results


def goal_figures(label: str, settings: Settings, options: Namespace) -> Iterator[Figure]:
    cases = [(settings.robot, options.seed, index, settings.rate) for index in range(round(GOALS * options.share))]
    attempts = in_parallel(_reach, cases, label)
    for index, each in enumerate(attempts):
        if not each.solved(0.002, 1):
            print(f"  {label} goal {index}: {each.message or each.broken_limit or each.miss}")
    plan_ms = 1000 * np.concatenate([each.plan_seconds for each in attempts])
    guide_ms = 1000 * np.array([each.guide_seconds for each in attempts])
    yield figure(
        f"{label}: at rest within 2 mm and 1°",
        100 * np.mean([each.solved(0.002, 1) for each in attempts]),
        "%",
        ">= 97",
    )
    yield figure(f"{label}: median time", np.median([each.seconds for each in attempts]), "s", "< 3")
    yield figure(f"{label}: runs with a contact", sum(each.contact for each in attempts), "", "= 0")
    yield figure(f"{label}: runs with a broken limit", sum(bool(each.broken_limit) for each in attempts), "", "= 0")
    yield figure(f"{label}: ticks vetoed", 100 * sum(each.vetoed for each in attempts) / len(plan_ms), "%", "< 1")
    yield figure(f"{label}: largest motion while holding", 1000 * max(each.creep for each in attempts), "mrad", "< 0.1")
    yield figure(f"{label}: planning, p50", np.median(plan_ms), "ms")
    yield figure(f"{label}: planning, p99", np.percentile(plan_ms, 99), "ms", "<= 10")
    yield figure(f"{label}: guide, off the tick, p50", np.median(guide_ms), "ms")
    yield figure(f"{label}: guide, off the tick, p99", np.percentile(guide_ms, 99), "ms")


def coverage_figures(label: str, settings: Settings, options: Namespace) -> Iterator[Figure]:
    batches = range(max(2, round(FRESH_BATCHES * options.share)))
    cases = [(settings, FRESH_SEEDS + 1000 * options.seed + batch) for batch in batches]
    episodes = [episode for batch in in_parallel(_fresh_scores, cases, "coverage") for episode in batch]
    bound = load_calibration(settings).bound
    for kind, name in enumerate(("windows", "stops from full speed")):
        of_kind = [episode[kind] for episode in episodes]
        share, lower = coverage(of_kind, bound)
        yield figure(f"{label}: coverage of {sum(map(len, of_kind))} {name}", 100 * share, "%", ">= 99")
        yield figure(f"{label}: coverage of {name}, lower 95% limit", 100 * lower, "%", ">= 99")


def run(options: Namespace) -> Iterator[Figure]:
    shipped = [(robot, rate) for rate in ([options.rate] if options.rate else (50, 100)) for robot in ("panda", "fr3")]
    for robot, rate in shipped if options.rate or options.full else shipped[:-1]:  # all four take too long
        label, settings = f"{robot}, {rate} Hz", Settings(robot=robot, rate=rate)
        yield from goal_figures(label, settings, options)
        yield from coverage_figures(label, settings, options)
