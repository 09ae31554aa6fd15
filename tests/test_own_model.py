import runpy

import numpy as np
import pytest
import torch

from surehand.cli import main
from surehand.errors import InputError
from surehand.learning.collect import provisional
from surehand.learning.learn import SimulatedStack, exercises, lasting, surveyed
from surehand.messages import Reason
from surehand.models.ensemble import WorldModel
from surehand.models.store import SOURCE, Module, load_model, save_model
from surehand.paths import SHARE
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings

CONSTANT = """
import torch
class Constant(torch.nn.Module):
    def forward(self, inputs):
        zero = torch.zeros(len(inputs), 14)
        return {outputs}
def build(inputs):
    return Constant()
"""


def constant_model(arm, folder, outputs):
    (source := folder / "mine.py").write_text(CONSTANT.format(outputs=outputs))
    save_model(folder, Module(source, {"unused": torch.zeros(1)} if outputs is None else {}), arm.settings, "nothing")
    return load_model(arm, folder)


def test_the_example_is_calibrated_and_drives_planner_and_gate(arm, tmp_path):
    for seed, (name, seconds) in enumerate([("training", 6), ("held_out", 20)]):
        with SimulatedStack(Settings(seed=seed, record=str(tmp_path / name)), load_model(arm)) as stack:
            lasting(arm, exercises(stack, surveyed(stack, stack.space, print)), seconds)
    runpy.run_path(str(SHARE / "examples" / "own_model.py"))["main"](str(tmp_path / "training"), str(tmp_path / "mine"))
    assert main(["calibrate", str(tmp_path / "mine"), str(tmp_path / "training"), "--alpha", "0.2"]) == 2
    assert main(["calibrate", str(tmp_path / "mine"), str(tmp_path / "held_out"), "--alpha", "0.2"]) == 0
    with Lockstep(Settings(model=str(tmp_path / "mine")), Scene()) as stack:
        assert stack.move_to(Goal(joints=tuple(np.add(READY, 0.1)))).outcome.code == 0


def test_the_two_variances_come_out_apart(arm, tmp_path):
    model = constant_model(arm, tmp_path, "zero, zero + 1e-8, zero + torch.eye(14)[0] * 1e-6")
    state, actions = np.array([READY, np.zeros(7), np.zeros(7)]), np.full((4, 7), 0.1)
    ours, prior = model.predict(state, actions), WorldModel.prior(arm).predict(state, actions)
    assert np.allclose(ours.mean, prior.mean, atol=1e-6)
    assert np.allclose(ours.aleatoric[:, 0], [1e-8, 2e-8, 3e-8, 4e-8], atol=0)
    assert np.allclose(ours.epistemic[:, 0], [1e-6, 4e-6, 9e-6, 16e-6], atol=1e-9) and not ours.epistemic[:, 1:].any()


def test_a_negative_variance_is_vetoed(arm, tmp_path):
    model = constant_model(arm, tmp_path, "zero, zero, zero - 1")
    with Lockstep(Settings(), Scene(), model, provisional(Settings(), model)) as stack:
        assert stack.step(np.full(7, 0.01)).verdict.reason == Reason.INVALID


@pytest.mark.parametrize(("outputs", "cause"), [("zero, zero", "two variances"), ("1 / 0", "Zero"), (None, "unused")])
def test_a_module_that_breaks_the_interface_is_refused(arm, tmp_path, outputs, cause):
    with pytest.raises(InputError, match=cause):
        constant_model(arm, tmp_path, outputs)


def test_edited_source_is_another_model(arm, tmp_path):
    constant_model(arm, tmp_path, "zero, zero, zero")
    (tmp_path / SOURCE).write_text(CONSTANT.format(outputs="zero + 1, zero, zero"))
    with pytest.raises(InputError, match="hash"):
        load_model(arm, tmp_path)
