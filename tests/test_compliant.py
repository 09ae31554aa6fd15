from itertools import islice

import numpy as np
import pytest
from ticker import Ticker

from benchmarks.franky_sim_rig import Rig
from surehand.drivers.driver import Driver
from surehand.drivers.franky_arm import FrankyBackend
from surehand.errors import InputError
from surehand.learning.collect import provisional
from surehand.learning.datasets import Data
from surehand.learning.episodes import moving_windows
from surehand.learning.evaluate import errors, evaluate, rms
from surehand.learning.learn import SimulatedStack, exercises, lasting, surveyed
from surehand.learning.unrolled import fit_ensemble
from surehand.learning.workflow import fit_into
from surehand.messages import Command, Proposal, Reason
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.models.store import load_model, model_folder
from surehand.robot.arm import Arm
from surehand.robot.compliance import MAX_LEAD, STIFFNESS
from surehand.runtime.lockstep import Lockstep
from surehand.runtime.run import run_task
from surehand.safety.tube import TubeCheck
from surehand.scene.obstacles import Scene
from surehand.scene.tasks import Task
from surehand.settings import READY, Settings

FREE = Settings(control_mode="compliant")
LOADED = FREE.override({"sim.payload": 2.0, "sim.friction": 1.0})


def on_the_prior(settings):
    return SimulatedStack(settings, WorldModel.prior(Arm(settings)))


def test_the_velocity_modes_model_and_calibration_do_not_count():
    with pytest.raises(InputError, match="control_mode velocity"):
        load_model(Arm(FREE), model_folder(Settings()))
    with Lockstep(FREE, Scene()) as stack:
        assert stack.step(np.full(7, 0.01)).verdict.reason == Reason.UNCALIBRATED


def test_it_yields_like_a_spring_and_the_target_never_leads_by_more_than_its_bound():
    with on_the_prior(FREE) as stack:
        stack.backend.push[0] = 12.0
        state = [stack.step().state for _ in range(50)][-1]
        assert state.position[0] == pytest.approx(12 / STIFFNESS[0], rel=0.02)
        stack.backend.push[6] = 1.3 * STIFFNESS[6] * MAX_LEAD
        states = [stack.step().state for _ in range(30)]
    assert states[-1].position[6] - READY[6] > 1.5 * MAX_LEAD
    targets = np.array([state.position + state.lead for state in states])
    assert np.abs(targets[1:] - [state.position for state in states[:-1]]).max() < MAX_LEAD + 1e-4


@pytest.mark.parametrize("settings", [FREE, LOADED], ids=["free", "loaded"])
@pytest.mark.parametrize("ticks", [2, 6, 25])
def test_a_frozen_driver_settles_inside_the_model_free_envelope(settings, ticks):
    with on_the_prior(settings) as stack:
        for _ in range(30):
            stack.step()
        for _ in range(ticks):
            stack.send(np.random.default_rng(ticks).choice([-1.0, 1.0], 7))
            tick = stack.step()
        assert tick.verdict.action.any()
        future = stack.forecaster.forecast(Proposal(tick.state.session, tick.state.tick, 0, tick.verdict.action)).future
        envelope = TubeCheck(stack.planner.space).build(tick.state, tick.verdict.action, future, 1.0).envelope
        inside = []
        stack.backend.on_step = lambda position, _: inside.append(envelope.holds(position, slice(None)))
        stack.backend.read(stack.time + 1.5)
        assert all(inside) and np.abs(stack.backend.velocity).max() < 0.01


def test_the_prior_knows_a_free_arm():
    with on_the_prior(FREE) as stack:
        episodes = list(islice(exercises(stack, surveyed(stack, stack.space, print)), 1))
    assert evaluate(stack.arm, WorldModel.prior(stack.arm), None, episodes)["rmse"] < 1e-3


def test_a_learned_model_knows_the_load_and_its_targets_are_recorded(tmp_path):
    with on_the_prior(LOADED) as stack:
        arm, episodes = stack.arm, exercises(stack, surveyed(stack, stack.space, print))
        model = fit_into(tmp_path, arm, lasting(arm, episodes, 15), None)
        report = evaluate(arm, model, None, lasting(arm, episodes, 5))
    assert report["rmse"] < 0.5 * report["prior_rmse"]
    provisional(LOADED, model).write(tmp_path / "calibration.json")
    settings = LOADED.override({"model": str(tmp_path), "record": str(tmp_path / "bags")})
    task = Task.parse({"goals": [{"joints": np.add(READY, 0.1).tolist(), "joint_tolerance": 0.01}]})
    assert run_task(task, settings, tmp_path / "run")["reached"]
    (bag,), (trace,) = (Data([tmp_path / name]).load(LOADED)[1] for name in ("bags", "run"))
    assert np.abs(bag[-1].lead).max() > 0.005 and np.allclose(bag[-1].lead, trace[-1].lead, atol=1e-6)


@pytest.mark.live
def test_the_real_client_follows_targets_and_rests_when_they_cease():
    with Rig() as rig:
        arm = Arm(rig.settings(control_mode="compliant", dynamics_factor=0.2, dead_man=0.15))
        backend = FrankyBackend(arm)
        try:
            driver, ticker = Driver(arm, backend), Ticker(backend, arm.settings.period)
            first = last = driver.tick(0)
            while last.position[0] - first.position[0] < 0.05:
                assert not last.fault and last.tick < 500
                velocity = np.eye(7)[0] * min(0.2, last.ramp[0] + 0.03)
                driver.accept(Command(driver.session, last.tick + 1, velocity, last.applied))
                ticker.tick()
                last = driver.tick(last.tick + 1)
            rested = ticker.run(1.0)
        finally:
            backend.close()
    assert not rested.fault and np.abs(rested.velocity).max() < 0.01
    assert 0 < last.lead[0] < MAX_LEAD and np.abs(rested.position - last.position - last.lead).max() < 0.015


def test_an_ensemble_stays_finite_from_states_far_from_its_data():
    arm, random = Arm(LOADED), np.random.default_rng(0)
    with on_the_prior(LOADED) as stack:
        episodes = lasting(arm, exercises(stack, surveyed(stack, stack.space, print)), 12)
    model = WorldModel(fit_ensemble(arm, episodes), arm.actuator, "").in_mode_of(arm)
    windows = [window for episode in episodes for window in moving_windows(arm, episode)]
    assert rms(errors(model, windows)) < 0.25 * rms(errors(WorldModel.prior(arm), windows))
    for window in windows:
        start = state_blocks(window.start) + random.normal(0, [[0.03], [0.3], [0], [0]], (4, 7))
        assert model.predict(start, window.actions).epistemic.max() < 0.1**2
