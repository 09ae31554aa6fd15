"""The stages of commissioning, in lockstep."""

import numpy as np
import pytest

from surehand.errors import InputError
from surehand.learning.commission import clear_amplitude, commission
from surehand.learning.learn import SimulatedStack
from surehand.models.store import load_model
from surehand.safety.space import FreeSpace
from surehand.safety.trust import COMMISSIONING_SPEED, TRIAL_STEP
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings


class Commissioned(SimulatedStack):
    def adopt(self, calibration, trial):
        self.gate.adopt(calibration, trial)


def stages(arm, stack):
    """The speed that each covers, and all that is said."""
    said = []
    speeds = [each.speed for each in commission(stack, stack.space, load_model(arm), 0.2, said.append)]
    assert not stack.step().verdict.commissioning
    return speeds, " ".join(said)


def test_each_stage_is_faster_until_the_configured_speed_is_covered(arm):
    with Commissioned(Settings(commission=True, speed=0.2), load_model(arm)) as stack:
        (first, second), said = stages(arm, stack)
    assert first <= COMMISSIONING_SPEED and 0.19 < second <= min(0.2, TRIAL_STEP * first)
    assert "no faster" not in said


def test_an_arm_that_is_held_back_ends_slow_and_says_so(arm):
    with Commissioned(Settings(commission=True), load_model(arm)) as stack:
        send = stack.send
        stack.send = lambda velocity: send(velocity.clip(-0.2, 0.2))
        speeds, said = stages(arm, stack)
    assert speeds[-1] < 0.1 and "no faster than 9%" in said


def test_commissioning_refuses_a_cramped_pose(arm):
    roof = Scene.parse({"scene": [{"name": "roof", "box": {"size": (2, 2, 0.02)}, "position": (0, 0, 0.85)}]})
    with pytest.raises(InputError, match=r"no room.*roof"):
        clear_amplitude(FreeSpace(arm, roof, wide=True), np.array(READY))
