"""The motions that a connected arm is given. Every call can block on a dead link."""

from typing import Any

import franky
import numpy as np

from surehand.drivers.franky_connection import connect, mode_fault, scheduling_restored
from surehand.messages import JOINTS, Array
from surehand.robot.compliance import DAMPING, STIFFNESS
from surehand.settings import Settings

AT_REST = 1e-3  # rad/s


class Motions:
    """Owns one connection. An argument `moving` says whether the arm's control loop is running."""

    def __init__(self, settings: Settings) -> None:
        self.robot, self._scheduling = connect(settings.hardware.robot_ip, settings.hardware.realtime)
        self._compliant = settings.compliant
        self._dead_man = franky.Duration(round(1000 * settings.dead_man))
        self._driving = False  # the last command asked for motion
        self._spring: franky.JointImpedanceTrackingMotion | None = None
        self._target: Array = np.zeros(JOINTS)

    def drive(self, velocity: Array, moving: bool) -> None:
        """Ramp to a (7,) velocity, rad/s, for the dead-man time. A zero opens no control loop."""
        self._driving = bool(velocity.any())
        if moving or self._driving:
            self._move(franky.JointVelocityMotion(velocity, self._dead_man))

    def pull(self, target: Array, moving: bool) -> None:
        """Give the compliant mode's spring a (7,) target, rad."""
        self._driving, self._target = not np.array_equal(target, self._target), target
        spring = (moving and self._spring) or franky.JointImpedanceTrackingMotion(stiffness=STIFFNESS, damping=DAMPING)
        spring.set_reference(franky.JointReference(q=target, dq=np.zeros(JOINTS)))
        if spring is not self._spring:
            self._spring = spring
            self._move(spring)

    def stop(self) -> None:
        """Start to brake."""
        self._move(franky.TorqueStopMotion() if self._compliant else franky.JointVelocityStopMotion())

    def come_to_rest(self) -> None:
        """Brake, and wait until the control loop has ended."""
        if not self.robot.poll_motion():
            self.stop()
            self.robot.join_motion()

    def is_at_rest(self, moving: bool) -> bool:
        """Whether the load can be set now, without cutting a motion short or being refused."""
        state = self.robot.state
        return not mode_fault(state) and not (moving and (self._driving or np.abs(state.dq_d).max() > AT_REST))

    def _move(self, motion: Any) -> None:
        # Since libfranka 0.18 the 1 kHz thread does not raise its own priority: it inherits this thread's.
        with scheduling_restored():
            self._scheduling.apply()
            self.robot.move(motion, asynchronous=True)
