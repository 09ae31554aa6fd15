"""What the driver relies on, shown on the simulator and on the real franky client against franky-sim."""

import numpy as np
import pinocchio as pin
import pytest
from franky_sim_rig import Rig, Ticker

from surehand.drivers.bullet import BulletBackend
from surehand.drivers.franky_arm import FrankyBackend
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings

CHANGES = {"dynamics_factor": 0.2, "dead_man": 0.15}  # a long dead-man, so that a busy machine does not trip it
ACCELERATION = 2.0  # rad/s², of every FR3 joint at that factor
VELOCITY = np.array([0.3, -0.5, 0.2, 0.4, -0.3, 0.25, 0.1])  # joint 2 leads, whose ceiling franky has too low
RAMP_TIME = 0.5 / ACCELERATION
ZERO = np.zeros(7)


class Bench(Ticker):
    """A back end, and `truth()`: the times, positions and velocities of the arm behind it."""

    def __init__(self, arm, backend, truth, paced):
        super().__init__(backend, arm.settings.period, paced)
        self.arm, self.truth, self.closed = arm, truth, False

    def close(self):
        if not self.closed:
            self.closed = True
            self.backend.close()


def bullet_bench():
    arm = Arm(Settings().override({"robot": "fr3", **CHANGES}))
    backend, rows = BulletBackend(arm, Scene()), []
    backend.on_step = lambda position, velocity: rows.append((backend.time, position, velocity))
    return Bench(arm, backend, lambda: tuple(map(np.array, zip(*rows, strict=True))), paced=False)


def franky_bench(rig):
    rig.restore()
    arm, start = Arm(rig.settings(**CHANGES)), rig.now()

    def truth():
        history = rig.history(start)
        return history.time, history.position, history.velocity

    return Bench(arm, FrankyBackend(arm), truth, paced=True)


@pytest.fixture(scope="module")
def rig():
    with Rig() as rig:
        yield rig


@pytest.fixture(params=["pybullet", "franky"])
def bench(request):
    bench = bullet_bench() if request.param == "pybullet" else franky_bench(request.getfixturevalue("rig"))
    yield bench
    bench.close()


def assert_is_the_ramp(time, velocity):
    """Between rest and VELOCITY, either way, the joints keep in step at the leading joint's acceleration."""
    share = velocity[:, 1] / VELOCITY[1]
    ramping = (share > 0.25) & (share < 0.75)
    assert abs(np.polyfit(time[ramping], velocity[ramping, 1], 1)[0]) == pytest.approx(ACCELERATION, rel=0.08)
    np.testing.assert_allclose(velocity[ramping], np.outer(share[ramping], VELOCITY), atol=0.03)


def reach_speed(bench):
    """Stream until the arm has held VELOCITY for a while, and return how many rows the truth has by then."""
    bench.until(lambda _: np.allclose(bench.truth()[2][-40:], VELOCITY, atol=0.01), VELOCITY)
    return len(bench.truth()[0])


def test_start_moves_nothing(bench):
    reading = bench.run(0.3, ZERO)
    assert not reading.fault
    assert np.abs(bench.truth()[1] - READY).max() < 5e-4
    np.testing.assert_allclose(reading.position, READY, atol=5e-4)


def test_torque_includes_gravity(bench):
    reading, model = bench.run(0.2, ZERO), bench.arm.model
    gravity = pin.computeGeneralizedGravity(model, model.createData(), reading.position)
    assert np.abs(gravity).max() > 15
    np.testing.assert_allclose(reading.torque, gravity, atol=1.5)


def test_clock_starts_at_zero_and_runs_forward(bench):
    times = [bench.backend.clock() for _ in range(1000)]
    assert times[0] == pytest.approx(0, abs=1e-3)
    assert times == sorted(times) and times[-1] > times[0]


def test_tracks_a_velocity(bench):
    reach_speed(bench)
    first, since = bench.tick(VELOCITY), bench.time
    last = bench.run(0.4, VELOCITY)
    np.testing.assert_allclose(last.velocity, VELOCITY, atol=0.02)
    np.testing.assert_allclose((last.position - first.position) / (bench.time - since), VELOCITY, atol=0.03)


def test_ramp_is_synchronised(bench):
    reach_speed(bench)
    time, _, velocity = bench.truth()
    assert_is_the_ramp(time, velocity)


def test_zero_stops_along_the_same_ramp(bench):
    rows = reach_speed(bench)
    reading = bench.run(RAMP_TIME + 0.3, ZERO)
    time, _, velocity = bench.truth()
    assert_is_the_ramp(time[rows:], velocity[rows:])
    assert np.abs(reading.velocity).max() < 0.01


def test_dead_man_brakes_when_commands_cease(bench):
    bench.tick(ZERO)
    bench.backend.send(VELOCITY)
    reading = bench.run(0.8)
    time, _, velocity = bench.truth()
    peak = np.abs(velocity[:, 1]).argmax()
    assert -velocity[peak, 1] == pytest.approx(ACCELERATION * CHANGES["dead_man"], abs=0.03)
    assert np.abs(velocity[time > time[peak] + CHANGES["dead_man"] + 0.05]).max() < 0.02
    assert not reading.fault


def test_close_ends_at_rest(bench):
    rows = reach_speed(bench)
    bench.close()
    time, _, velocity = bench.truth()
    assert_is_the_ramp(time[rows:], velocity[rows:])
    assert np.abs(velocity[-1]).max() < 0.03


def test_recover_without_a_fault_changes_nothing(bench):
    reach_speed(bench)
    bench.backend.recover()
    reading = bench.run(0.2, VELOCITY)
    assert not reading.fault
    np.testing.assert_allclose(reading.velocity, VELOCITY, atol=0.02)
