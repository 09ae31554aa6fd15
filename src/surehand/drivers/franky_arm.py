"""The real arm, through franky."""

from dataclasses import replace

import numpy as np

from surehand.drivers.backend import Reading, is_loopback
from surehand.drivers.franky_hand import FrankyHand
from surehand.drivers.franky_link import LINK_LOST, RESET, FrankyLink
from surehand.errors import InputError
from surehand.messages import JOINTS, Array, Grip
from surehand.robot.arm import Arm
from surehand.robot.compliance import MAX_LEAD
from surehand.scene.world import World

CONNECT_TIMEOUT = 20.0  # s; libfranka waits for ever on a server that accepts and then says nothing
LINGER = 1.0  # s of zero commands that keep the control loop open, so that a pause costs no new handshake


class FrankyBackend:
    """Every fault latches until `recover`.

    Raises an InputError if the arm cannot be reached or is not as configured.
    """

    def __init__(self, arm: Arm) -> None:
        hardware = arm.settings.hardware
        if not hardware.robot_ip:
            raise InputError("hardware.robot_ip: give the arm's address; there is no default")
        if not hardware.realtime and not is_loopback(hardware.robot_ip):
            raise InputError("hardware.realtime: may be false only for a rehearsal, at an address 127.x.y.z")
        self._settings = arm.settings
        self._speed_cap = arm.speed_cap()
        self._zeros_left = 0
        self._origin: float | None = None
        self._link = FrankyLink(arm, CONNECT_TIMEOUT)
        try:
            self._hand = FrankyHand(hardware.robot_ip, CONNECT_TIMEOUT)
        except InputError:
            self._link.close()
            raise

    def clock(self) -> float:
        link = self._link
        with link.lock:
            now = link.clock.now(wait_for_arm=not link.fault)
            if link.clock.silence > self._settings.gate.link_timeout / 2:  # the gate then learns the cause
                link.latch(LINK_LOST, lost=True)
            if self._origin is None:
                self._origin = now
            return now - self._origin

    def read(self, time: float) -> Reading:
        link, period = self._link, self._settings.period
        link.ask(None)
        with link.lock:
            self.clock()
            reading = replace(link.reading, hand=self._hand.state)
            if link.fault:
                return replace(reading, fault=link.fault)
            # A millisecond of jitter in the tick would otherwise look like a milliradian of model error.
            early = min(max(time + (self._origin or 0.0) - link.clock.heard, -period), period)
            return replace(reading, position=reading.position + early * reading.velocity)

    def send(self, velocity: Array) -> None:
        # franky would accept such a command, then end its control loop with no ramp. A NaN fails the comparison.
        if velocity.shape != (JOINTS,) or not (np.abs(velocity) <= self._speed_cap).all():
            self._link.latch(f"a command was not finite or over the speed limit: mend its sender, {RESET}")
        elif velocity.any():
            self._zeros_left = self._settings.ticks(LINGER)
            self._link.ask(velocity.copy())
        elif self._zeros_left:
            self._zeros_left -= 1
            self._link.ask(np.zeros(JOINTS))

    def aim(self, target: Array) -> None:
        if target.shape != (JOINTS,) or not (np.abs(target - self._link.reading.position) <= 2 * MAX_LEAD).all():
            self._link.latch(f"a target was not finite or far from the arm: mend its sender, {RESET}")
        else:
            self._link.ask(target.copy())

    def grip(self, grip: Grip) -> None:
        self._hand.grip(grip)

    def set_world(self, world: World) -> None:
        self._link.held = world.held

    def recover(self) -> None:
        self._link.recover()

    def diagnostics(self) -> dict[str, float]:
        """The share of the last 100 control packets that came in time, and the age in s of the latest state."""
        return {"command_success_rate": self._link.success_rate, "state_age": self._link.clock.silence}

    def close(self) -> None:
        self._link.close()
        self._hand.close()
