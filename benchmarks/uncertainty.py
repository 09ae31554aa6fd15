"""The three studies of docs/studies.md. They have no targets."""

import argparse
from collections.abc import Iterator
from typing import Any

from benchmarks.figures import Figure, in_parallel, with_interval
from surehand.models.store import load_model
from surehand.robot.arm import Arm
from surehand.settings import Settings
from surehand.studies import charts
from surehand.studies.gates import MEASURES, compare_gates
from surehand.studies.horizon import growth
from surehand.studies.loaded_arm import Sitting, recorded
from surehand.studies.plane import Plane, crossings
from surehand.studies.unseen_poses import arm_crossings

SEEDS = 20
REPORTED_STEPS = (1, 10, 25, 100)


def _one_seed(seed: int) -> tuple[Any, ...]:
    sitting, stiff = Sitting.record(seed), Settings(seed=seed)
    model = sitting.ensemble()
    growths = growth(model, sitting.test), growth(load_model(Arm(stiff)), recorded(stiff, [15])[0])
    return crossings(seed), arm_crossings(sitting), compare_gates(sitting, model), *growths


def run(options: argparse.Namespace) -> Iterator[Figure]:
    seeds = range(SEEDS * options.seed, SEEDS * options.seed + max(2, round(SEEDS * options.share)))
    plane, arm, gates, loaded, stiff = zip(*in_parallel(_one_seed, seeds, "seeds"), strict=True)
    for place, results in (("plane", plane), ("arm", arm)):
        for name in results[0]:
            for field, scale, unit in (("entered", 100, "%"), ("arrived", 100, "%"), ("seconds", 1, "s")):
                values = [getattr(each[name], field) for each in results]
                yield from with_interval(f"a, {place}, {name}: {field}", values, scale, unit)
    for data, gate in gates[0]:
        for index, measure in enumerate(MEASURES):
            values = [each[data, gate][index] for each in gates]
            yield from with_interval(f"b, {data}, {gate}: {measure}", values, 100, "%")
    growths = {"compliant, loaded": loaded, "velocity mode, shipped": stiff}
    for name, results in growths.items():
        for step in REPORTED_STEPS:
            error, disagreement, ranks = zip(*(each[:, step - 1] for each in results), strict=True)
            yield from with_interval(f"c, {name}, step {step}: error", error, 1000, "mrad")
            yield from with_interval(f"c, {name}, step {step}: disagreement", disagreement, 1000, "mrad")
            yield from with_interval(f"c, {name}, step {step}: rank correlation", ranks, 1, "")
    if options.plots:
        options.plots.mkdir(parents=True, exist_ok=True)
        for name, chart in {
            "plane_paths": charts.paths_chart(Plane(seeds[0]), plane),
            "plane_crossings": charts.crossings_chart(plane),
            "arm_crossings": charts.crossings_chart(arm),
            "gates": charts.gates_chart(gates),
            "horizon": charts.horizon_chart(growths),
        }.items():
            chart.savefig(options.plots / f"{name}.png")
