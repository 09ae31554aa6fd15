"""Each fault of the arm and each trap of franky, with the real client against franky-sim."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import franky
import numpy as np
import pytest
from ticker import Ticker

from benchmarks.franky_sim_rig import Rig, free_address, hardware_settings
from surehand.doctor import REALTIME_FLAG
from surehand.drivers import franky_arm
from surehand.drivers.franky_arm import FrankyBackend
from surehand.drivers.rehearsal import Rehearsal, main
from surehand.errors import InputError
from surehand.messages import Grip
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Obstacle
from surehand.scene.world import World
from surehand.settings import READY

VELOCITY = np.array([0.3, 0, 0, 0, 0, 0, 0])
ZERO = np.zeros(7)
HOLDING = World(held=Obstacle(name="part", sphere={"radius": 0.02}, position=(0, 0, 0.01), mass=0.5))


@pytest.fixture
def connect(rig):
    with ExitStack() as stack:

        def connect(**changes):
            settings = rig.settings(**{"dead_man": 0.15, **changes})
            backend = FrankyBackend(Arm(settings))
            stack.callback(backend.close)
            return Ticker(backend, settings.period)

        yield connect
        rig.silence(False)


def get_moving(loop):
    loop.until(lambda reading: reading.velocity[0] > 0.25, VELOCITY)


def wait_for_fault(loop, velocity=None):
    return loop.until(lambda reading: reading.fault, velocity).fault


def recover(loop):
    loop.backend.recover()
    loop.until(lambda reading: not reading.fault)


def assert_latched(rig, loop):
    """A stream that keeps running neither clears the fault nor starts the arm."""
    motions = rig.status()["motions"]
    loop.until(lambda _: np.abs(rig.history(rig.now() - 0.05).velocity).max() < 0.02, VELOCITY)
    assert loop.run(0.2, VELOCITY).fault
    assert rig.status()["motions"] == motions
    assert not rig.history(rig.now() - 0.1).commanded.any()


def test_there_is_no_default_address():
    with pytest.raises(InputError, match=r"hardware\.robot_ip"):
        FrankyBackend(Arm(hardware_settings("")))


def test_real_time_is_waived_only_for_a_numeric_loopback_address():
    with pytest.raises(InputError, match=r"hardware\.realtime"):
        FrankyBackend(Arm(hardware_settings("localhost")))


@pytest.mark.skipif(REALTIME_FLAG.exists(), reason="needs a kernel that is not real-time")
def test_real_time_is_enforced_by_default(connect):
    with pytest.raises(InputError, match="no real-time control"):
        connect(**{"hardware.realtime": True})
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_an_absent_arm_is_reported_with_the_remedy():
    with pytest.raises(InputError, match=r"cannot reach.*FCI.*firewall"):
        FrankyBackend(Arm(hardware_settings(free_address())))


def test_an_arm_that_never_answers_does_not_hang_start_up(monkeypatch):
    monkeypatch.setattr(franky_arm, "CONNECT_TIMEOUT", 0.3)
    with Rig() as mute:
        mute.silence()
        with pytest.raises(InputError, match="does not answer"):
            FrankyBackend(Arm(mute.settings()))


def test_another_server_version_gives_the_pip_command(rig, connect):
    rig.set_server_version(5)
    with pytest.raises(InputError, match=r"pip install .*franky-control.*/by-robot-server-version/5/"):
        connect()


def test_the_wrong_model_is_refused_and_the_arm_let_go(connect):
    with pytest.raises(InputError, match=r"robot: .*panda.*fr3"):
        connect(robot="panda")
    assert not connect().tick().fault


def test_another_end_effector_is_refused_unless_it_is_the_declared_tool(rig, connect):
    rig.set_end_effector([0, 0, 0.05])
    with pytest.raises(InputError, match=r"end effector.*0\.1534"):
        connect()
    assert not connect(**{"tool.offset": (0, 0, 0.05)}).tick().fault


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"dynamics_factor": 0.8}, r"dynamics_factor: .*0\.75"), ({"dynamics_factor": 0.7, "dead_man": 0.06}, "speed")],
)
def test_limits_that_franky_cannot_follow_are_refused(connect, changes, message):
    with pytest.raises(InputError, match=message):
        connect(**changes)


def test_load_and_thresholds_reach_the_arm(rig, connect):
    loop = connect(**{"tool.mass": 1.5, "tool.centre": (0.1, 0, 0.02), "hardware.collision_torque": (9,) * 7})
    status = rig.status()
    assert status["load"][0] == 1.5
    np.testing.assert_allclose(status["load"][1], [0.1 / np.sqrt(2), -0.1 / np.sqrt(2), 0.1234], atol=1e-6)
    assert status["thresholds"] == ([9] * 7, [20, 20, 20, 25, 25, 25])
    np.testing.assert_allclose(loop.run(0.3, ZERO).position, READY, atol=5e-4)


def test_a_held_object_is_declared_once_the_arm_is_at_rest(rig, connect):
    loop = connect()
    get_moving(loop)
    loop.backend.set_world(HOLDING)
    assert loop.run(0.2, VELOCITY).velocity[0] > 0.25 and rig.status()["load"][0] == 0
    loop.until(lambda _: rig.status()["load"][0] == 0.5, ZERO)
    np.testing.assert_allclose(rig.status()["load"][1], [0, 0, 0.1134], atol=1e-6)
    loop.backend.set_world(World())
    get_moving(loop)
    assert not loop.tick().fault and rig.status()["load"][0] == 0


def test_a_command_that_a_slow_load_outlasts_is_a_fault(rig, connect):
    loop = connect()
    rig.delay_load(0.4)
    loop.backend.set_world(HOLDING)
    loop.backend.send(VELOCITY)
    assert "load" in wait_for_fault(loop)


@pytest.mark.parametrize("silent", [False, True])
def test_a_lost_link_to_the_hand_ends_the_grip_and_is_mended(rig, connect, silent):
    loop = connect()
    loop.backend.grip(Grip(1, 0.0))
    loop.until(lambda reading: reading.hand.width < 0.078)
    rig.silence() if silent else rig.drop_hand_link()
    assert loop.until(lambda reading: reading.hand.done == 1).hand.error
    rig.silence(False)
    for serial in range(2, 1000):
        loop.backend.grip(Grip(serial, 0.07))
        if not (hand := loop.until(lambda reading, serial=serial: reading.hand.done == serial).hand).error:
            break
    assert hand.width == pytest.approx(0.07, abs=1e-3)


def test_zeros_start_no_motion_and_end_one(rig, connect):
    loop = connect()
    loop.run(0.2, ZERO)
    assert rig.status()["motions"] == 0
    get_moving(loop)
    assert loop.backend.diagnostics()["command_success_rate"] == 1
    assert not loop.until(lambda _: not rig.status()["in_control"], ZERO).fault
    get_moving(loop)


def test_only_the_control_thread_has_real_time_priority(connect):
    def real_time_threads():
        threads = (int(task.name) for task in Path("/proc/self/task").iterdir())
        return sum(os.sched_getscheduler(thread) == os.SCHED_FIFO for thread in threads)

    loop = connect()
    assert real_time_threads() == 0
    if subprocess.run(["chrt", "--fifo", "99", "true"], check=False, capture_output=True).returncode:
        pytest.skip("this user may not use real-time priority")
    get_moving(loop)
    loop.until(lambda reading: real_time_threads() == 1 and reading.velocity[0] > 0.25, VELOCITY)


@pytest.mark.parametrize("command", [np.full(7, np.nan), np.full(7, np.inf), np.full(7, 3.0), np.ones(6)])
def test_a_bad_command_ends_in_a_ramped_stop(rig, connect, command):
    loop = connect()
    get_moving(loop)
    since = rig.now()
    loop.backend.send(command)
    assert "command" in wait_for_fault(loop)
    assert_latched(rig, loop)
    assert np.abs(np.diff(rig.history(since).commanded, axis=0)).max() < 0.0055  # 5 rad/s² for a millisecond


@pytest.mark.parametrize("moving", [False, True])
def test_a_reflex_latches_until_recovery(rig, connect, moving):
    loop = connect()
    if moving:
        get_moving(loop)
    rig.reflex()
    assert "cartesian_reflex" in wait_for_fault(loop, VELOCITY * moving)
    assert_latched(rig, loop)
    recover(loop)
    assert np.abs(loop.run(0.1).velocity).max() < 0.02
    get_moving(loop)


def test_recovery_fails_while_the_user_stop_is_pressed(rig, connect):
    loop = connect()
    get_moving(loop)
    rig.user_stop()
    assert "user stop" in wait_for_fault(loop, VELOCITY)
    loop.backend.recover()
    assert "user stop" in loop.run(0.5).fault
    rig.user_stop(False)
    assert_latched(rig, loop)
    recover(loop)
    get_moving(loop)


@pytest.mark.parametrize(("mode", "remedy"), [("UserStopped", "release"), ("Guiding", "let go"), ("Other", "unlock")])
def test_an_arm_that_is_not_ready_is_configured_once_it_is(rig, connect, mode, remedy):
    rig.set_mode(mode)
    loop = connect(**{"tool.mass": 0.5})
    assert remedy in loop.tick().fault
    rig.set_mode(None)
    recover(loop)
    assert rig.status()["load"][0] == 0.5


@pytest.mark.parametrize("moving", [False, True])
def test_a_silent_link_blocks_no_tick_and_is_mended_by_a_new_connection(rig, connect, moving):
    loop = connect()
    if moving:
        get_moving(loop)
    rig.silence()
    assert "link" in wait_for_fault(loop, VELOCITY * moving)
    loop.backend.recover()
    durations = []
    for _ in range(30):
        start = time.monotonic()
        assert loop.tick(VELOCITY).fault
        durations.append(time.monotonic() - start)
    assert np.median(durations) < 0.2  # a blocked call takes a second or more
    rig.silence(False)
    loop.until(lambda reading: not reading.fault or loop.backend.recover())
    assert np.abs(loop.run(0.1).velocity).max() < 0.02
    get_moving(loop)


def test_clock_keeps_to_the_arms(rig, connect):
    loop = connect()

    def offset():
        return np.median([rig.now() - loop.backend.clock() for _ in range(9)])

    before = offset()
    rig.pause(0.3)
    assert not loop.run(0.2).fault
    assert offset() == pytest.approx(before, abs=0.05)


def test_the_arm_holds_against_a_push_and_a_payload_and_measures_them(rig, connect):
    loop = connect()
    free = loop.run(0.1)
    rig.push([10, 0, 0, 0, 0, 0, 0])
    rig.set_payload(2.0)
    loaded = loop.run(0.6)
    assert loaded.torque[0] - free.torque[0] == pytest.approx(-10, abs=1.5)
    assert loaded.torque[3] - free.torque[3] == pytest.approx(2 * 9.81 * 0.472, abs=1.5)
    np.testing.assert_allclose(loaded.position, READY, atol=5e-3)


@pytest.mark.parametrize("address", ["localhost", "", "127.0.0"])
def test_rehearsal_serves_only_on_a_loopback_address(address):
    with pytest.raises(InputError, match="loopback"):
        Rehearsal(address)


def test_rehearsal_reports_an_address_in_use(rig, capsys):
    assert main(["--address", rig.address]) == 2
    assert "in use" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_rehearsal_command_serves_until_a_signal(number):
    address = free_address()
    command = [sys.executable, "-m", "surehand.drivers.rehearsal", "--address", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert address in process.stdout.readline()
            backend = FrankyBackend(Arm(hardware_settings(address)))
            np.testing.assert_allclose(backend.read(backend.clock()).position, READY, atol=5e-4)
            backend.close()
            assert franky.Gripper(address).width == pytest.approx(0.08, abs=1e-3)
            process.send_signal(number)
            assert process.communicate(timeout=30)[0] == ""
            assert process.returncode == 0
        finally:
            process.kill()
