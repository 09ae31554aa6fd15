"""The published learners on their own ground: PILCO's cart-pole, and PETS beside mbrl on two Gymnasium tasks."""

import math
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.classics_cart_pole import ANGLE, COST, PERIOD, CartPole, balanced
from benchmarks.classics_mbrl import mbrl_pets
from benchmarks.classics_pets import TASKS, Run, Task, our_pets, timed
from benchmarks.figures import Figure, figure, in_parallel
from surehand.gym import GpMpc, Pets, Pilco

GP_MPC = partial(GpMpc, random_steps=7, trial_steps=80, horizon=12)
# For each learner: how it is made, its seeds, its seconds of interaction, and the least share of seeds to solve, in %.
LEARNERS = {
    "GP-MPC": (GP_MPC, 20, 8.75, ">= 90"),
    "GP-MPC, point estimate": (partial(GP_MPC, propagation="point"), 20, 8.75, None),
    "PILCO": (partial(Pilco, trial_steps=25), 10, 20.0, ">= 80"),
}
TESTS, TEST_STEPS = 3, 40
PETS_SEEDS = 6


@dataclass(frozen=True)
class Attempt:
    seconds: float  # of interaction, up to the end of the first balanced trial; infinite if none was within the budget
    tests_balanced: float  # the share of fresh trials after that, with no more learning
    cpu_seconds: float  # of learning


def _attempt(case: tuple[str, int]) -> Attempt:
    (make, _, budget, _), began = LEARNERS[case[0]], time.process_time()
    agent, steps, seconds = make(CartPole(), COST, angles=[ANGLE], seed=case[1]), 0, math.inf
    while seconds == math.inf and steps + agent.settings.trial_steps <= budget / PERIOD:
        (trial,) = agent.learn(1)
        steps += len(trial.actions)
        if balanced(trial):
            seconds = steps * PERIOD
    cpu_seconds = time.process_time() - began
    return Attempt(seconds, np.mean([balanced(agent.evaluate(TEST_STEPS)) for _ in range(TESTS)]), cpu_seconds)


def _side_by_side(case: tuple[Task, int]) -> tuple[Run, Run]:
    task, seed = case
    # Neither side is timed on loading its libraries and kernels.
    Pets(CartPole(), trial_steps=2).learn(2)
    return timed(our_pets, task, seed), timed(mbrl_pets, task, seed)


def run(options: Namespace) -> Iterator[Figure]:
    def seeds(count: int) -> range:
        return range(100 * options.seed, 100 * options.seed + max(1, round(count * options.share)))

    for name, (_, count, budget, target) in LEARNERS.items():
        attempts = in_parallel(_attempt, [(name, seed) for seed in seeds(count)], name)
        seconds, tests, cpu = np.array([[each.seconds, each.tests_balanced, each.cpu_seconds] for each in attempts]).T
        yield figure(
            f"{name}: of {len(attempts)} seeds, solved within {budget} s",
            100 * np.isfinite(seconds).mean(),
            "%",
            target,
        )
        if np.isfinite(seconds).any():
            yield figure(f"{name}: median interaction of those", np.median(seconds[np.isfinite(seconds)]), "s")
        yield figure(f"{name}: fresh trials balanced afterwards", 100 * tests.mean(), "%")
        yield figure(f"{name}: median CPU time of a seed", np.median(cpu), "s")

    for task in TASKS:
        pairs = in_parallel(_side_by_side, [(task, seed) for seed in seeds(PETS_SEEDS)], task.name)
        returns = np.array([[side.returns for side in pair] for pair in pairs])  # (seeds, sides, trials)
        wall, cpu = np.mean([[(side.wall_seconds, side.cpu_seconds) for side in pair] for pair in pairs], axis=0).T
        for side, name in enumerate(("ours", "mbrl")):
            yield figure(f"{task.name}, {name}: mean return of {task.trials} trials", returns[:, side].mean())
            yield figure(f"{task.name}, {name}: of their later half", returns[:, side, task.trials // 2 :].mean())
            yield figure(f"{task.name}, {name}: wall time of a seed", wall[side], "s")
            yield figure(f"{task.name}, {name}: CPU time of a seed", cpu[side], "s")
        leads = (returns[:, 0] - returns[:, 1]).mean(axis=1)
        yield figure(f"{task.name}: our lead in mean return, over {len(leads)} seeds", leads.mean(), "", ">= 0")
        if len(leads) > 1:
            yield figure(f"{task.name}: its standard error", leads.std(ddof=1) / math.sqrt(len(leads)))
        yield figure(f"{task.name}: mbrl's wall time over ours", wall[1] / wall[0], "×", ">= 3")
