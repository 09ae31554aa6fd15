"""The driver's defences, on the simulated arm."""

from dataclasses import replace

import numpy as np
import pytest
from ticker import Ticker

from benchmarks.franky_sim_rig import Rig
from surehand.drivers.bullet import BulletBackend
from surehand.drivers.driver import Driver
from surehand.drivers.franky_arm import FrankyBackend
from surehand.messages import Command, Grip
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Scene
from surehand.settings import Settings

JOINT_1 = np.eye(7)[0]
STEP = 0.15  # rad/s, what joint 1 may gain in a tick
SPEED = 0.5  # the share of the velocity limit in use


class Loop:
    def __init__(self, arm, backend):
        self.driver = Driver(arm, backend)
        self.last = self.driver.tick(0)

    def command(self, speed):
        """A sound command for the next tick."""
        return Command(self.last.session, self.last.tick + 1, speed * JOINT_1, self.last.applied)

    def tick(self, *commands, skip=0):
        for command in commands:
            self.driver.accept(command)
        self.last = self.driver.tick(self.last.tick + 1 + skip)
        return self.last

    def grip(self, grip, ticks=40):
        """Repeat a grip in every command, as the gate does."""
        for _ in range(ticks):
            self.tick(replace(self.command(0.0), grip=grip))
        return self.last.hand

    def speed_up(self, ticks=3):
        for count in range(1, ticks + 1):
            assert self.tick(self.command(count * STEP)).applied[0] == count * STEP

    def assert_comes_to_rest(self):
        for _ in range(15):
            assert not self.tick().applied.any()
        assert not self.last.ramp.any()
        assert np.abs(self.last.velocity).max() < 0.01


@pytest.fixture(scope="module")
def arm():
    return Arm(Settings(speed=SPEED))


@pytest.fixture
def loop(arm):
    backend = BulletBackend(arm, Scene())
    yield Loop(arm, backend)
    backend.close()


def test_sound_commands_move_the_arm_along_the_reported_ramp(loop):
    loop.speed_up()
    for _ in range(5):
        measurement = loop.tick(loop.command(3 * STEP))
    np.testing.assert_allclose(measurement.ramp, 3 * STEP * JOINT_1)
    np.testing.assert_allclose(measurement.velocity, measurement.ramp, atol=0.01)
    assert (loop.driver.commanded_ticks, loop.driver.missed_ticks, loop.driver.refused) == (8, 0, {})


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("stale", lambda command: replace(command, tick=command.tick - 1)),
        ("stale", lambda command: replace(command, tick=command.tick + 1)),
        ("stale", lambda command: replace(command, session=command.session + 1)),
        ("malformed", lambda command: replace(command, velocity=command.velocity[:6])),
        ("non_finite", lambda command: replace(command, velocity=np.full(7, np.nan))),
        ("non_finite", lambda command: replace(command, velocity=np.full(7, np.inf))),
        ("mismatched", lambda command: replace(command, previous=np.zeros(7))),
        ("mismatched", lambda command: replace(command, previous=np.full(7, np.nan))),
        ("over_limit", lambda command: replace(command, velocity=4.1 * STEP * JOINT_1)),
        ("over_limit", lambda command: replace(command, velocity=-command.velocity)),
    ],
)
def test_a_flawed_command_is_counted_and_the_arm_brakes(loop, cause, spoil):
    loop.speed_up()
    measurement = loop.tick(spoil(loop.command(3 * STEP)))
    assert loop.driver.refused == {cause: 1}
    assert not measurement.applied.any() and not measurement.fault
    loop.assert_comes_to_rest()


def test_the_speed_cap_holds_against_a_gentle_climb(loop):
    loop.speed_up(7)
    assert 7 * STEP < SPEED * 2.175 < 7.5 * STEP
    assert not loop.tick(loop.command(7.5 * STEP)).applied.any()
    assert loop.driver.refused == {"over_limit": 1}


def test_a_stop_is_allowed_at_any_speed(loop):
    loop.speed_up(7)
    loop.tick(loop.command(0.0))
    assert not loop.driver.refused


def test_of_two_commands_for_a_tick_neither_is_applied(loop):
    loop.speed_up()
    command = loop.command(3 * STEP)
    assert not loop.tick(command, command, command).applied.any()
    assert loop.driver.refused == {"repeated": 2}


def test_a_restarted_driver_refuses_the_old_sessions_commands(arm, loop):
    restarted = Loop(arm, loop.driver.backend)
    assert not restarted.tick(loop.command(STEP)).applied.any()


def test_one_missing_command_is_a_brief_brake(loop):
    loop.speed_up()
    assert not loop.tick().applied.any()
    measurement = loop.tick(loop.command(3 * STEP))
    assert measurement.applied[0] == 3 * STEP and not measurement.fault
    assert loop.driver.missed_ticks == 1


def test_after_skipped_ticks_the_command_is_dropped_and_the_ramp_shows_the_dead_man(loop):
    loop.speed_up(5)
    measurement = loop.tick(loop.command(5 * STEP), skip=4)
    assert not measurement.applied.any()
    assert measurement.ramp[0] == pytest.approx(3 * STEP)
    assert measurement.velocity[0] == pytest.approx(measurement.ramp[0], abs=0.06)
    assert loop.driver.missed_ticks == 5


def test_a_fault_latches_until_recovery_and_no_command_outlives_it(loop):
    loop.speed_up()
    loop.driver.fail("a second publisher")
    assert not loop.tick(loop.command(3 * STEP)).applied.any()
    loop.assert_comes_to_rest()
    assert loop.tick(loop.command(STEP)).fault == "a second publisher"
    loop.driver.accept(loop.command(STEP))
    loop.driver.recover()
    measurement = loop.tick()
    assert not measurement.fault and not measurement.applied.any()
    loop.speed_up()


def test_a_recovery_does_not_clear_a_later_fault(loop):
    loop.driver.recover()
    loop.driver.fail("first")
    assert loop.tick().fault == "first"
    loop.driver.recover()
    loop.driver.fail("second")
    assert loop.tick().fault == "second"


def test_a_fault_of_the_arm_latches_until_recovery():
    with Rig() as rig:
        arm = Arm(rig.settings())
        backend = FrankyBackend(arm)
        loop, pace = Loop(arm, backend), Ticker(backend, arm.settings.period)
        rig.reflex()
        pace.until(lambda _: "cartesian_reflex" in loop.tick().fault)
        assert not loop.tick(loop.command(0.05)).applied.any()
        loop.driver.recover()
        pace.until(lambda _: not loop.tick().fault)
        assert loop.tick(loop.command(0.05)).applied.any()
        backend.close()


def test_a_repeated_grip_is_carried_out_once(loop):
    loop.grip(Grip(), 1)
    hand = loop.grip(Grip(1, 0.05))
    assert (hand.done, hand.error) == (1, "") and hand.width == pytest.approx(0.05, abs=1e-3)
    assert loop.grip(Grip(1, 0.02)).width == pytest.approx(0.05, abs=1e-3)


def test_a_restarted_driver_does_not_replay_a_grip(loop):
    hand = loop.grip(Grip(7, 0.05))
    assert hand.done == 7 and "older" in hand.error and hand.width == 0.08
    assert not loop.grip(Grip(8, 0.05)).error


@pytest.mark.parametrize(("width", "force"), [(-0.01, 0), (0.09, 0), (np.inf, 0), (0, -1), (0, 71), (0, np.nan)])
def test_a_grip_out_of_range_ends_with_an_error(loop, width, force):
    loop.grip(Grip(), 1)
    hand = loop.grip(Grip(1, width, force), 5)
    assert hand.done == 1 and "outside" in hand.error and hand.width == 0.08


def test_a_refused_command_moves_no_finger(loop):
    loop.grip(Grip(), 1)
    loop.tick(replace(loop.command(9.0), grip=Grip(1, 0.0)))
    twice = replace(loop.command(0.0), grip=Grip(2, 0.0))
    loop.tick(twice, twice)
    hand = loop.grip(Grip(), 5)
    assert (hand.done, hand.width) == (0, 0.08)


def test_during_a_fault_the_hand_only_halts(loop):
    loop.grip(Grip(), 1)
    loop.grip(Grip(1, 0.0), 5)
    loop.driver.fail("a second publisher")
    halted = loop.grip(Grip(2, np.nan))
    assert (halted.done, halted.error) == (2, "") and halted.width > 0.06
    assert "fault" in loop.grip(Grip(3, 0.0), 1).error
    loop.driver.recover()
    assert loop.grip(Grip(3, 0.0)).width == pytest.approx(halted.width, abs=1e-4)
