"""The driver stage: applies fresh, sound commands, and brakes on anything else."""

import secrets
from collections import Counter
from dataclasses import replace

import numpy as np

from surehand.drivers.backend import Backend, Reading
from surehand.drivers.hand import is_halt, out_of_range
from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, Array, Command, Grip, Measurement
from surehand.robot.arm import Arm
from surehand.robot.compliance import next_target
from surehand.scene.world import World


class Driver:
    def __init__(self, arm: Arm, backend: Backend) -> None:
        self.backend = backend
        self.session = secrets.randbits(63)
        self.fault = ""
        self.refused: Counter[str] = Counter()
        self.missed_ticks = 0  # those with no command, from the first command on
        self.commanded_ticks = 0
        self._arm = arm
        self._speed_cap = arm.speed_cap()
        self._tick = -1
        self._applied: Array = np.zeros(JOINTS)
        self._ramp: Array = np.zeros(JOINTS)
        self._target: Array | None = None
        self._next: Array | None = None
        self._next_grip = Grip()
        self._serial: int | None = None  # of the last grip asked for; None until a command has been accepted
        self._awaited: int | None = None  # the serial of that grip, unless it was refused
        self._grip_end = (0, "")  # the serial and error of the last grip that has ended
        self._backend_fault = ""
        self._recovering = False
        self._ramp_after(self._applied, 0.0)  # compiles before the first tick

    def accept(self, command: Command) -> None:
        """Keep a command for the next tick. A refused one is counted by its cause."""
        if cause := self._flaw(command):
            self.refused[cause] += 1
            if cause == "repeated":  # two senders disagree, or one replays: trust neither
                self._next, self._next_grip = np.zeros(JOINTS), Grip()
        else:
            self._next, self._next_grip = command.velocity, command.grip
            if self._serial is None:
                self._serial = command.grip.serial
                if self._serial:
                    self._grip_end = (self._serial, "the grip is older than the driver: ask for it again")

    def set_world(self, world: World) -> None:
        """Pass on the live scene, whenever it changes."""
        self.backend.set_world(world)

    def _flaw(self, command: Command) -> str:
        velocity, actuator = command.velocity, self._arm.actuator
        if command.session != self.session or command.tick != self._tick + 1:
            return "stale"
        if self._next is not None:
            return "repeated"
        if velocity.shape != (JOINTS,):
            return "malformed"
        if not np.isfinite(velocity).all():
            return "non_finite"
        if not np.array_equal(command.previous, self._applied):
            return "mismatched"
        change = np.abs(velocity - self._ramp_after(self._applied, actuator.period))
        too_sudden = velocity.any() and (change > 1.001 * actuator.acceleration * actuator.period).any()
        return "over_limit" if too_sudden or (np.abs(velocity) > self._speed_cap).any() else ""

    def _ramp_after(self, command: Array, elapsed: float) -> Array:
        return ramped(self._ramp, command, self._arm.actuator.acceleration, elapsed)[1]

    def tick(self, tick: int) -> Measurement:
        """Read the arm and apply this tick's command. After skipped ticks the command is stale, and the arm brakes."""
        settings, skipped = self._arm.settings, tick - self._tick - 1
        reading = self.backend.read(tick * settings.period)
        elapsed = (skipped + 1) * settings.period
        self._ramp = self._ramp_after(self._applied, min(elapsed, settings.dead_man))
        if elapsed > settings.dead_man:
            self._ramp = self._ramp_after(np.zeros(JOINTS), elapsed - settings.dead_man)
        was_latched = bool(self.fault)  # a command sent during a fault must not outlive it
        if self._recovering and not reading.fault:
            self.fault, self._recovering = "", False
        if reading.fault and (reading.fault != self._backend_fault or not self.fault):
            self.fail(reading.fault, recovering=self._recovering)
        self._backend_fault = reading.fault
        if reading.hand.done == self._awaited:
            self._grip_end = (reading.hand.done, reading.hand.error)
        command, self._next = (None if skipped else self._next), None
        if command is not None:
            self.commanded_ticks += 1
        elif self.commanded_ticks:
            self.missed_ticks += skipped + 1
        self._applied = np.zeros(JOINTS) if command is None or was_latched or self.fault else command
        self._tick = tick
        lead = self._drive(reading)
        if command is not None:
            self._start_grip(self._next_grip, latched=was_latched or bool(self.fault))
        return Measurement(
            self.session,
            tick,
            reading.position,
            reading.velocity,
            reading.torque,
            self._ramp,
            self._applied,
            self.fault,
            replace(reading.hand, done=self._grip_end[0], error=self._grip_end[1]),
            lead,
        )

    def _drive(self, reading: Reading) -> Array:
        """Apply this tick's command. Returns the lead that the compliant mode's target had before it."""
        if not self._arm.settings.compliant:
            self.backend.send(self._applied)
            return np.zeros(JOINTS)
        if self._target is None or reading.fault:  # the spring starts slack, wherever a fault has left the arm
            self._target = reading.position
        lead, (acceleration, period, _) = self._target - reading.position, self._arm.actuator
        travel = ramped(self._ramp, self._applied, acceleration, period)[0]
        self._target = next_target(self._target, travel, reading.position)
        self.backend.aim(self._target)
        return lead

    def _start_grip(self, grip: Grip, latched: bool) -> None:
        """Carry out a new grip, or end it with an error: one that waited for a fault to clear would be a surprise."""
        if grip.serial in (0, self._serial):
            return
        self._serial = grip.serial
        refusal = "a fault is latched: reset it, then ask again" if latched else out_of_range(grip)
        if refusal and not is_halt(grip):
            self._awaited, self._grip_end = None, (grip.serial, refusal)
        else:
            self._awaited = grip.serial
            self.backend.grip(grip)

    def fail(self, cause: str, recovering: bool = False) -> None:
        """Latch a fault: the arm brakes at the next tick, and stays still until `recover`."""
        self.fault, self._recovering = cause, recovering

    def recover(self) -> None:
        """Clear the latched fault as soon as the arm reports none."""
        if self.fault:
            self._recovering = True
            self.backend.recover()
