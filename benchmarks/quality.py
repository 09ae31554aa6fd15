"""Closed-loop cost against planning time, for us and for the peers. It has no targets.

Each planner is tuned at each budget in the same way, on seeds that are not reported.
"""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure as Chart

from benchmarks.figures import Figure, figure, in_parallel, with_interval
from benchmarks.quality_tasks import Controller, Reach, Regulate
from benchmarks.workloads import ACTIONS, MEMBERS, Budget
from surehand.studies.intervals import interval

STEPS, TICKS, SEEDS = 10, 30, 16
TUNING_SEEDS = {Reach: range(10**6, 10**6 + 3), Regulate: range(10**6, 10**6 + 6)}  # the second is noisier
BUDGETS = ((32, 1), (128, 2), (512, 3))  # samples and iterations
OUR_BUDGETS = (*BUDGETS, (1024, 6))

# Each knob's values, starting with the one that it has until its turn.
SPREADS = (0.5, 0.125, 0.25, 1.0, 2.0)  # in half ranges of an action
OUR_KNOBS = {"spread": SPREADS, "method": ("cem", "mppi"), "smoothness": (2.5, 0.0)}
KNOBS: dict[str, dict[str, tuple[Any, ...]]] = {
    "ours": OUR_KNOBS,
    "pytorch_mppi": {"temperature": (0.001, 0.0001, 0.0003, 0.003), "spread": SPREADS, "support": (3, 0, 5)},
    "mbrl": {"spread": SPREADS, "kind": ("icem", "white", "cem"), "elites": (0.1, 0.25), "mean": (True, False)},
}
PLANNERS = {Reach: ("pytorch_mppi", "ours"), Regulate: ("mbrl", "ours", "raced")}


@dataclass(frozen=True)
class Case:
    task: type[Reach | Regulate]
    planner: str
    budget: Budget
    seeds: range


@dataclass(frozen=True)
class Point:
    knobs: dict[str, Any]
    costs: list[float]  # for each seed, as a share of the cost of doing nothing
    milliseconds: float  # the median tick's, of processor time


def _closed_loop(task: Reach | Regulate, control: Controller) -> tuple[float, list[float]]:
    states, seconds = [task.start], []
    for _ in range(TICKS):
        began = time.thread_time()
        action = control(states[-1])
        seconds.append(time.thread_time() - began)
        states.append(task.step(states[-1], action))
    return task.cost(np.array(states[1:])), seconds


def episode(case: Case, seed: int, knobs: dict[str, Any]) -> tuple[float, list[float]]:
    """The cost as a share of that of doing nothing, and each tick's planning time, s."""
    torch.manual_seed(seed)
    task = case.task(case.budget, seed)
    cost, seconds = _closed_loop(task, getattr(task, case.planner)(**knobs))
    return cost / _closed_loop(task, lambda _: np.zeros(ACTIONS))[0], seconds


def _tuned(case: Case) -> dict[str, Any]:
    """One knob at a time."""

    def trial(knobs: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        return sum(episode(case, seed, knobs)[0] for seed in TUNING_SEEDS[case.task]), knobs

    best = trial({name: values[0] for name, values in KNOBS[case.planner].items()})
    for name, values in KNOBS[case.planner].items():
        best = min([best, *(trial(best[1] | {name: value}) for value in values[1:])], key=lambda each: each[0])
    return best[1]


def _point(case: Case) -> Point:
    # Racing keeps our knobs, so that the luck of tuning does not hide what it changes.
    knobs = _tuned(replace(case, planner="ours") if case.planner == "raced" else case)
    costs, seconds = zip(*(episode(case, seed, knobs) for seed in case.seeds), strict=True)
    return Point(knobs, list(costs), 1000 * float(np.median(seconds)))


def _chart(points: dict[Case, Point]) -> Chart:
    chart = Chart((9, 3.4), dpi=90, layout="constrained")
    for axes, (task, planners) in zip(chart.subplots(1, len(PLANNERS)), PLANNERS.items(), strict=True):
        for planner, colour in zip(planners, ("C1", "C0", "C2"), strict=False):
            line = [point for case, point in points.items() if (case.task, case.planner) == (task, planner)]
            mean, low, high = 100 * np.array([interval(point.costs) for point in line]).T
            times = [point.milliseconds for point in line]
            axes.plot(times, mean, "o-", color=colour, label=planner)
            axes.fill_between(times, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.set(
            title=task.__name__,
            xscale="log",
            xlabel="planning time of a tick, ms",
            ylabel="cost, % of doing nothing",
        )
        axes.legend(loc="upper right", fontsize="small")
    return chart


def run(options: Namespace) -> Iterator[Figure]:
    seeds = range(SEEDS * options.seed, SEEDS * options.seed + max(2, round(SEEDS * options.share)))
    cases = [
        Case(task, planner, Budget(samples, STEPS, iterations, MEMBERS), seeds)
        for task, planners in PLANNERS.items()
        for planner in planners
        for samples, iterations in (BUDGETS if planner == planners[0] else OUR_BUDGETS)
    ]
    points = dict(zip(cases, in_parallel(_point, cases, "planners"), strict=True))
    for case, point in points.items():
        name = f"{case.task.__name__.lower()}, {case.planner}, {case.budget.samples} × {case.budget.iterations}"
        yield figure(f"{name}: time", point.milliseconds, "ms")
        yield from with_interval(f"{name}: cost", point.costs, 100, "%")
        if case.planner == "raced":
            added = np.subtract(point.costs, points[replace(case, planner="ours")].costs)
            yield from with_interval(f"{name}: cost added", added, 100, "%")
    if options.plots:
        options.plots.mkdir(parents=True, exist_ok=True)
        _chart(points).savefig(options.plots / "quality.png")
