"""What a minute of data buys on a loaded compliant arm, and how training does on a real Panda's log."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pinocchio as pin

from benchmarks.figures import Figure, figure, in_parallel
from benchmarks.live import LiveStack
from benchmarks.realtime import driver_ticks
from surehand.errors import InputError
from surehand.kernels.kinematics import tcp_poses
from surehand.learning.calibrate import calibrate
from surehand.learning.datasets import Data, split, units, with_window
from surehand.learning.episodes import moving_windows
from surehand.learning.evaluate import errors, evaluate, rms
from surehand.learning.workflow import fit_into
from surehand.models.ensemble import WorldModel
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep
from surehand.safety.calibration import Calibration
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import Settings
from surehand.studies.loaded_arm import LOADED, SETTLING_TIME, recorded

KINDS, STIFF_KINDS = ("ensemble", "basis", "gp"), ("ensemble", "gp")
SEEDS, ALPHA = 3, 0.1
DATA_TIME, TEST_TIME, LOOK_AHEAD = 60.0, 20.0, 0.3  # s; the first includes the calibration's share
CIRCLE_RADIUS, LAP_TIME, LAPS = 0.06, 4.0, 2  # m, s
LOG_WINDOWS = (0.02, 0.1, 0.2)  # s


def _tracking(arm: Arm, model: WorldModel, calibration: Calibration) -> tuple[float, float]:
    """The TCP's RMS distance, m, from a streamed upright circle after the first second, and a tick's p99 in s."""
    settings, distances, seconds = arm.settings, [], []
    pose = tcp_poses(arm.chain, np.array([settings.start]))[0]
    orientation = tuple(pin.Quaternion(pose[:, :3].copy()).coeffs())
    with Lockstep(settings, Scene(), model, calibration) as stack:
        for _ in range(settings.ticks(SETTLING_TIME)):
            stack.step()
        for tick in range(settings.ticks(LAPS * LAP_TIME)):
            angle = 2 * np.pi * tick * settings.period / LAP_TIME
            wanted = pose[:, 3] + CIRCLE_RADIUS * np.array([0, np.sin(angle), np.cos(angle) - 1])
            began = time.thread_time()
            stack.planner.follow(Goal(position=tuple(wanted), orientation=orientation), stack.time)
            stack.step()
            seconds.append(time.thread_time() - began)
            distances.append(np.linalg.norm(tcp_poses(arm.chain, stack.backend.position[None])[0, :, 3] - wanted))
    return rms(np.array(distances[settings.ticks(1) :])), float(np.percentile(seconds, 99))


def _compliant(seed: int) -> dict[str, list[float]]:
    """For the prior and each kind: the prediction error, the tracking error, a tick, and the training time."""
    arm = Arm(LOADED.override({"seed": seed}))
    data, test = recorded(arm.settings, (DATA_TIME, TEST_TIME))
    training, held_out = split(arm, data)
    windows = [each for episode in test for each in moving_windows(Arm(with_window(arm.settings, LOOK_AHEAD)), episode)]
    results = {}
    for kind in ("prior", *KINDS):
        with tempfile.TemporaryDirectory() as folder:
            began = time.process_time()
            model = WorldModel.prior(arm) if kind == "prior" else fit_into(Path(folder), arm, training, kind)
        calibration, took = calibrate(arm, model, held_out, ALPHA), time.process_time() - began
        if flaw := calibration.flaw(arm.settings):
            raise InputError(flaw)
        results[kind] = [rms(errors(model, windows)[:, -1]), *_tracking(arm, model, calibration), took]
    return results


def _real_log(path: Path, seed: int) -> Iterator[Figure]:
    arm, (states,) = Data([path], {"seed": seed}).load(Settings())
    first, second = round(0.4 * len(states)), round(0.7 * len(states))
    for kind in STIFF_KINDS:
        with tempfile.TemporaryDirectory() as folder:
            model = fit_into(Path(folder), arm, [states[:first]], kind)
        for window in LOG_WINDOWS:
            scored, name = Arm(with_window(arm.settings, window)), f"real log, {kind}, {window:g} s"
            calibration = calibrate(scored, model, units(scored, [states[first:second]]), ALPHA)
            report, judged = evaluate(scored, model, calibration, units(scored, [states[second:]])), window == 0.02
            yield figure(f"{name}: prior's error", 1000 * report["prior_rmse"], "mrad")
            ratio = report["rmse"] / report["prior_rmse"]
            yield figure(f"{name}: error over the prior's", ratio, "", "<= 1" if judged else None)
            if report["coverage"] is not None:
                yield figure(f"{name}: coverage", 100 * report["coverage"], "%")
                adaptive = 100 * report["adaptive_coverage"]
                yield figure(f"{name}: adaptive coverage", adaptive, "%", ">= 88" if judged else None)
                for end, value in zip(("lower", "upper"), report["adaptive_coverage_interval"], strict=True):
                    yield figure(f"{name}: adaptive coverage, {end} limit", 100 * value, "%")


def _live() -> Iterator[Figure]:
    """`surehand learn --live`, from its start to after its swap, on the same cores as the graph."""
    with LiveStack(settings={"sim.delay": 0.01}) as stack:
        options = ["--seconds", "20", "--alpha", "0.1", "--out", str(stack.folder / "model")]
        before, command = driver_ticks(stack), [sys.executable, "-m", "surehand", "learn", "--live", *options]
        swapped = subprocess.run(command, env=stack.environment).returncode == 0
        stack.client.sleep(1.0)
        missed, commanded = driver_ticks(stack) - before
    yield figure("live learning: models swapped in", swapped, "", "= 1")
    yield figure(f"live learning: ticks missed of {missed + commanded}", missed, "ticks", "= 0")


def run(options: argparse.Namespace) -> Iterator[Figure]:
    if options.panda_log:
        yield from _real_log(options.panda_log, options.seed)
    else:
        print("The real Panda's log is left out: give it with --panda-log FILE")
    seeds = range(SEEDS * options.seed, SEEDS * options.seed + max(1, round(SEEDS * options.share)))
    results = in_parallel(_compliant, seeds, "compliant")
    prior = np.array([each["prior"] for each in results])
    yield figure("compliant, prior: 0.3 s error", 1000 * prior[:, 0].mean(), "mrad")
    yield figure("compliant, prior: tracking error", 1000 * prior[:, 1].mean(), "mm")
    for kind in KINDS:
        ours, name = np.array([each[kind] for each in results]), f"compliant, {kind}"
        yield figure(f"{name}: 0.3 s error", 1000 * ours[:, 0].mean(), "mrad")
        yield figure(f"{name}: that over the prior's, worst seed", max(ours[:, 0] / prior[:, 0]), "", "<= 0.25")
        yield figure(f"{name}: tracking error", 1000 * ours[:, 1].mean(), "mm")
        yield figure(f"{name}: tracking over the prior's, worst seed", max(ours[:, 1] / prior[:, 1]), "", "<= 0.5")
        yield figure(f"{name}: CPU time of a whole tick, p99", 1000 * max(ours[:, 2]), "ms", "<= 20")
        yield figure(f"{name}: CPU time to train and calibrate", max(ours[:, 3]), "s", "<= 30")
    yield from _live()
