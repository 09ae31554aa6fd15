import shutil

import numpy as np
import pytest

from benchmarks.live import LiveStack
from surehand.errors import InputError
from surehand.learning.learn import Lesson, learn_in_simulation
from surehand.messages import Reason
from surehand.models.store import load_model, model_folder
from surehand.recording.reader import read_run
from surehand.runtime.lockstep import Lockstep
from surehand.safety.calibration import CALIBRATION, Calibration
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings
from surehand_ros.client import SurehandError
from surehand_ros.learn import swap_model

LATE = {"sim.delay": 0.01}
AWAY = tuple(np.add(READY, 0.3))


def test_a_model_that_is_no_better_is_not_kept(learned, tmp_path):
    said, settings = [], Settings(model=str(learned), seed=1).override(LATE)
    assert not learn_in_simulation(settings, Lesson(tmp_path / "model", 5, 0.2), said.append)
    assert "stays" in said[-1] and not list(tmp_path.iterdir())


def test_model_and_calibration_change_together_in_mid_move(learned):
    with Lockstep(Settings().override(LATE), Scene()) as stack:
        move, ticks = stack.planner.move(Goal(joints=AWAY)), []
        stack.on_tick = ticks.append
        for _ in range(8):
            stack.step()
        stack.swap(learned)
        assert stack.finish(move).outcome.code == 0
    assert ticks[8].state.applied.any() and all(tick.verdict.admitted for tick in ticks)
    assert ticks[8].verdict.bound == Calibration.read(learned / CALIBRATION).bound != ticks[7].verdict.bound


def test_a_model_with_anothers_calibration_changes_nothing(learned, tmp_path):
    mixed = shutil.copytree(learned, tmp_path / "mixed")
    shutil.copy(model_folder(Settings()) / CALIBRATION, mixed)
    with Lockstep(Settings(), Scene()) as stack:
        with pytest.raises(InputError, match="for another model"):
            stack.swap(mixed)
        assert stack.step(np.full(7, 0.01)).verdict.admitted
        stack.forecaster.model = load_model(stack.arm, learned)
        assert stack.step(np.full(7, 0.01)).verdict.reason == Reason.UNCALIBRATED


@pytest.mark.live
def test_the_live_graph_swaps_without_an_uncalibrated_tick(learned, tmp_path, arm):
    with LiveStack(arguments=[f"record:={tmp_path}"], settings=LATE) as stack:
        with pytest.raises(SurehandError, match="nowhere"):
            swap_model(stack.client, tmp_path / "nowhere")
        stack.client.wait(lambda: float(stack.diagnostics.get("/recorder", {}).get("rate_hz", 0)) > 0)
        swap_model(stack.client, learned)
        stack.wait_for_the_loop()
        stack.ticks(10)
    run = read_run(next(tmp_path.iterdir()))
    assert run.models == [load_model(arm).hash, load_model(arm, learned).hash]
    assert Reason.UNCALIBRATED not in {verdict.reason for verdict in run.verdicts}
    assert run.verdicts[-1].bound / run.verdicts[-1].multiplier == pytest.approx(
        Calibration.read(learned / CALIBRATION).bound
    )
