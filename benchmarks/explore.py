"""What exploring by expected free energy buys: less data, no lure of noise, and a load known sooner."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure, figure, in_parallel, with_interval
from surehand.estimation.history import Window
from surehand.learning.evaluate import errors, rms
from surehand.learning.learn import lasting
from surehand.learning.workflow import fit_into
from surehand.robot.arm import Arm
from surehand.studies.exploring import WATCHED_TIME, collected, identification, planned_windows, uniform_windows
from surehand.studies.loaded_arm import LOADED

DATA_SEEDS, NOISE_SEEDS, LOADS, WINDOWS = 16, 8, 160, 200
DATA_TIME, NOISY_TIME = 60.0, 45.0  # s
HELD_OUT = {"uniform": uniform_windows, "planned moves": planned_windows}
OURS, BASELINES = "free energy", {"random exercise": "<= 1", "random actions": "<= 1", "random at full speed": None}


def _held_out(case: tuple[str, int]) -> list[Window]:
    return HELD_OUT[case[0]](case[1], WINDOWS)


def _errors(held_out: list[list[Window]], case: tuple[str, int]) -> list[list[float]]:
    """With half of the data and with all of it: the error on each held-out set after 0.3 s, mrad."""
    (way, seed), found = case, []
    arm, episodes = Arm(LOADED.override({"seed": seed})), collected(seed, way, DATA_TIME)
    for seconds in (DATA_TIME / 2, DATA_TIME):
        with tempfile.TemporaryDirectory() as folder:
            model = fit_into(Path(folder), arm, lasting(arm, iter(episodes), seconds), None)
        found.append([1000 * rms(errors(model, windows)[:, -1]) for windows in held_out])
    return found


def _time_in_noise(case: tuple[str, int]) -> float:
    episodes = collected(case[1], case[0], NOISY_TIME, noisy=True)
    return 100 * np.mean([state.position[0] > 0 for episode in episodes for state in episode])


def _identifications(seed: int) -> list[tuple[float, float, bool]]:
    return [identification(seed, explore) for explore in (False, True)]


def _data(seeds: range) -> Iterator[Figure]:
    held_out = in_parallel(_held_out, [(name, 10_000 + seeds[0]) for name in HELD_OUT], "held-out data")
    found = {
        way: np.array(in_parallel(partial(_errors, held_out), [(way, seed) for seed in seeds], way))
        for way in (OURS, *BASELINES)
    }
    for index, name in enumerate(HELD_OUT):
        for way, results in found.items():
            for share, seconds in enumerate((DATA_TIME / 2, DATA_TIME)):
                yield from with_interval(f"{name}: {way}, {seconds:g} s", results[:, share, index], 1, "mrad")
        for way, target in BASELINES.items():
            ratio = found[OURS][:, 0, index].mean() / found[way][:, 1, index].mean()
            yield figure(f"{name}: ours at half the data over {way}", ratio, "", target if name == "uniform" else None)


def _noise(seeds: range) -> Iterator[Figure]:
    for way, target in ((OURS, "<= 50"), ("total variance", "> 50"), ("random actions", None)):
        shares = in_parallel(_time_in_noise, [(way, seed) for seed in seeds], f"noise, {way}")
        yield from with_interval(f"time in the noisy half: {way}", shares, 1, "%", target)


def _load(seeds: range) -> Iterator[Figure]:
    straight, exploring = np.array(in_parallel(_identifications, seeds, "loads")).swapaxes(0, 1)
    for name, results in (("straight", straight), ("exploring", exploring)):
        yield from with_interval(f"load, {name}: time to identify", results[:, 0], 1, "s")
        yield figure(f"load, {name}: identified", 100 * np.mean(results[:, 0] < WATCHED_TIME), "%")
        yield figure(f"load, {name}: furthest stray", results[:, 1].max(), "rad")
        yield figure(f"load, {name}: goals reached", 100 * results[:, 2].mean(), "%", "= 100")
    yield from with_interval("load: time saved by exploring", straight[:, 0] - exploring[:, 0], 1, "s", "> 0")


def run(options: argparse.Namespace) -> Iterator[Figure]:
    for part, count in ((_load, LOADS), (_noise, NOISE_SEEDS), (_data, DATA_SEEDS)):
        yield from part(range(count * options.seed, count * options.seed + max(2, round(count * options.share))))
