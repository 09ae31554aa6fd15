from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from surehand.drivers.bullet import BulletBackend
from surehand.drivers.driver import Driver
from surehand.estimation.estimator import SENSOR_COVARIANCE, Estimator
from surehand.estimation.history import History
from surehand.kernels.joint_filter import DRIFT_AT_REST, filtered
from surehand.messages import ArmState, Command
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Scene
from surehand.settings import Settings


def swaying(ticks, push=0.0, **sim):
    """The arm, and for each tick its measurement and its true position and velocity."""
    arm = Arm(Settings(sim=sim))
    driver, rows = Driver(arm, BulletBackend(arm, Scene())), []
    driver.backend.push = np.zeros(7) + push
    for tick in range(ticks):
        sample = driver.tick(tick)
        rows.append((sample, driver.backend.position, driver.backend.velocity))
        driver.accept(Command(sample.session, tick + 1, np.full(7, 0.4 * np.sin(tick / 8)), sample.applied))
    driver.backend.close()
    return arm, rows


def test_the_covariance_covers_the_error():
    arm, rows = swaying(200)
    estimator, scores = Estimator(arm), []
    for sample, position, _ in rows:
        state = estimator.update(sample)
        scores.append((state.position - position) / np.sqrt(state.covariance[:, 0, 0]))
    assert 0.7 < np.std(scores) < 1.3


@given(st.integers(0, 1000), st.floats(0.005, 0.02))
def test_the_filters_closed_form_is_the_kalman_update(arm, seed, elapsed):
    random, sensors = np.random.default_rng(seed), SENSOR_COVARIANCE[0]
    roots, sensed = random.normal(size=(7, 2, 2)) * [[1e-5], [1e-3]], random.normal(0, 1e-4, (2, 7))
    before, step = roots @ roots.swapaxes(1, 2), np.array([[1, elapsed], [0, 1]])
    doubt = step @ before @ step.T + DRIFT_AT_REST * elapsed * np.array(
        [[elapsed**2 / 3, elapsed / 2], [elapsed / 2, 1]]
    )
    gain = doubt @ np.linalg.inv(doubt + sensors)
    mean, covariance = filtered(arm.actuator, np.zeros((4, 7)), before, elapsed, sensed)
    np.testing.assert_allclose(mean, np.einsum("jab,bj->aj", gain, sensed), rtol=1e-6)
    np.testing.assert_allclose(covariance, gain @ sensors, rtol=1e-6)


@given(st.lists(st.sampled_from([1, 1, 1, 1, 0, -1, 2]), max_size=30))
@example([1] * 6 + [2] + [1] * 6)
def test_a_window_spans_only_the_newest_unbroken_ticks(strides):
    history, seen = History(3), []
    for tick in np.cumsum(strides):
        if history.add(replace(ArmState.at_rest(np.full(7, tick)), tick=tick, applied=np.full(7, -tick))):
            seen.append(tick)
        window, ticks = history.window, np.array(seen[-4:])
        assert bool(window) == (len(ticks) == 4 and np.ptp(ticks) == 3)
        if window:
            assert window.start.tick == ticks[0]
            np.testing.assert_array_equal([-window.actions[:, 0], window.positions[:, 0]], [ticks[:-1], ticks[1:]])


def test_dropped_late_and_broken_samples_are_survived():
    arm, rows = swaying(120)
    estimator = Estimator(arm)
    for tick, (sample, position, velocity) in enumerate(rows):
        if 30 <= tick < 60 or tick % 7 == 3:
            continue
        assert estimator.update(replace(sample, position=sample.position * np.nan)) is None
        state = estimator.update(sample)
        assert estimator.update(rows[max(0, tick - 2)][0]) is None
        np.testing.assert_allclose(state.position, position, atol=1e-4)
        np.testing.assert_allclose(state.velocity, velocity, atol=0.01)


def test_a_restarted_driver_starts_the_filter_again():
    arm, rows = swaying(20)
    estimator = Estimator(arm)
    estimator.update(rows[-1][0])
    np.testing.assert_array_equal(estimator.update(replace(rows[0][0], session=1)).position, rows[0][0].position)


def test_an_outside_torque_is_estimated_in_motion():
    push = np.array([3.0, -5, 0, 4, 0, 1, 0])
    arm, rows = swaying(80, push)
    estimator = Estimator(arm)
    estimates = [estimator.update(sample).external_torque for sample, _, _ in rows]
    np.testing.assert_allclose(np.mean(estimates[30:], axis=0), push, atol=0.15)


@pytest.mark.parametrize("payload", [0.0, 1.5])
def test_an_undeclared_payload_is_weighed(payload):
    arm, rows = swaying(60, payload=payload, friction=0.5)
    estimator = Estimator(arm)
    assert [estimator.update(sample) for sample, _, _ in rows][-1].payload == pytest.approx(payload, abs=0.15)
