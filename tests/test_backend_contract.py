"""What the driver relies on, shown on the simulator and on the real franky client against franky-sim."""

import numpy as np
import pinocchio as pin
import pytest
from ticker import Ticker

from surehand.drivers.bullet import BulletBackend
from surehand.drivers.franky_arm import FrankyBackend
from surehand.messages import Grip
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Obstacle, Scene
from surehand.scene.world import World
from surehand.settings import READY, Settings

CHANGES = {"dynamics_factor": 0.2, "dead_man": 0.15}  # a long dead-man, so that a busy machine does not trip it
ACCELERATION = 2.0  # rad/s², of every FR3 joint at that factor
VELOCITY = np.array([0.3, -0.5, 0.2, 0.4, -0.3, 0.25, 0.1])  # joint 2 leads, whose ceiling franky has too low
RAMP_TIME = 0.5 / ACCELERATION
ZERO = np.zeros(7)


class Bench(Ticker):
    """A back end, and `truth()`: the times, positions and velocities of the arm behind it."""

    def __init__(self, arm, backend, truth, put_between_fingers, paced):
        super().__init__(backend, arm.settings.period, paced)
        self.arm, self.truth, self.closed = arm, truth, False
        self.put_between_fingers = put_between_fingers  # an object of a width, m; 0 takes it away

    def grip(self, grip):
        self.backend.grip(grip)
        return self.until(lambda reading: reading.hand.done == grip.serial, ZERO).hand

    def close(self):
        if not self.closed:
            self.closed = True
            self.backend.close()


def bullet_bench():
    arm = Arm(Settings().override({"robot": "fr3", **CHANGES}))
    backend, rows = BulletBackend(arm, Scene()), []
    backend.on_step = lambda position, velocity: rows.append((backend.time, position, velocity))

    def put_between_fingers(width):
        post = {"name": "post", "position": (0.307, 0, 0.487), "box": {"size": (0.03, width, 0.03)}}
        backend.set_world(World(scene=(Obstacle(**post),) if width else ()))

    return Bench(arm, backend, lambda: tuple(map(np.array, zip(*rows, strict=True))), put_between_fingers, paced=False)


def franky_bench(rig):
    arm, start = Arm(rig.settings(**CHANGES)), rig.now()

    def truth():
        history = rig.history(start)
        return history.time, history.position, history.velocity

    return Bench(arm, FrankyBackend(arm), truth, rig.put_between_fingers, paced=True)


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
    for _ in range(3):  # a real arm's clock stands still while it waits for a state
        bench.run(0.1, ZERO)
        times.append(bench.backend.clock())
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


def test_the_hand_starts_still_and_reports_its_width_on_the_way(bench):
    hand = bench.run(0.2, ZERO).hand
    assert hand.width == pytest.approx(0.08, abs=1e-3) and not hand.done
    bench.backend.grip(Grip(1, 0.01))
    assert not bench.until(lambda reading: reading.hand.width < 0.075, ZERO).hand.done
    hand = bench.until(lambda reading: reading.hand.done == 1, ZERO).hand
    assert hand.width == pytest.approx(0.01, abs=1e-3) and not hand.grasping and not hand.error


def test_a_grasp_outlasts_a_halt_and_ends_when_the_object_is_lost(bench):
    bench.put_between_fingers(0.05)
    hand = bench.grip(Grip(1, 0.0, 20.0))
    assert hand.grasping and not hand.error and hand.width == pytest.approx(0.05, abs=2e-3)
    assert bench.grip(Grip(2, np.nan)).grasping
    bench.put_between_fingers(0.0)
    bench.until(lambda reading: not reading.hand.grasping, ZERO)


def test_a_grasp_of_nothing_holds_nothing(bench):
    hand = bench.grip(Grip(1, 0.06, 20.0))
    assert not hand.grasping and not hand.error


@pytest.mark.parametrize("width", [0.08, np.nan])
def test_a_new_grip_pre_empts_a_running_one(bench, width):
    bench.backend.grip(Grip(1, 0.0))
    bench.until(lambda reading: reading.hand.width < 0.075, ZERO)
    hand = bench.grip(Grip(2, width))
    assert not hand.error and hand.width > (0.005 if np.isnan(width) else 0.079)
    assert bench.run(0.3, ZERO).hand.width == pytest.approx(hand.width, abs=3e-3)
