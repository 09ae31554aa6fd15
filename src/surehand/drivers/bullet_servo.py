"""A copy of the Franka's actuator and joint servo, from velocity commands to joint torques."""

import math
from collections import deque

import numpy as np
import pinocchio as pin

from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, Array
from surehand.robot import compliance
from surehand.robot.arm import FILTER_TIME, Arm
from surehand.scene.obstacles import Obstacle

STIFFNESS = np.array([3000.0, 3000, 3000, 2500, 2500, 2000, 2000])  # N m/rad, the arm's default joint impedance
DAMPING = np.array([150.0, 150, 120, 100, 30, 30, 15])  # N m s/rad
BREAKAWAY = 5e-4  # rad of travel over which dry friction builds up
OUTSIDE_GAIN = 0.3  # of the servo's running estimate of the outside load, each step


class Servo:
    """It knows the declared load only, so an undeclared one makes the arm sag and lag, as a real one does.

    Joint arrays are (7,), in SI units. It starts at rest at `position`.
    """

    _stiffness, _damping = STIFFNESS, DAMPING

    def __init__(self, arm: Arm, step: float, position: Array) -> None:
        self.time = 0.0
        self.friction: Array = np.zeros(JOINTS)
        self._drag: Array = np.zeros(JOINTS)  # the friction's present torque
        self._arm, self._step = arm, step
        self._held: Obstacle | None = None
        self._model, self._data = arm.model, arm.model.createData()
        self._torque_limit = np.array(arm.spec.torque)
        self._implicit = np.diag(step * self._damping + step**2 * self._stiffness)
        self._schedule: deque[tuple[float, Array]] = deque()  # commands on their way, with their arrival times
        self._command, self._ramp, self._wanted_velocity = np.zeros((3, JOINTS))
        self._expiry = math.inf
        self._outside: Array = np.zeros(JOINTS)
        self.hang(arm.settings.sim.payload)
        weight = self._payload_torque(position, self._ramp, self._ramp)
        self._ramp_position = position + weight / self._stiffness
        self._wanted = self._ramp_position.copy()
        self._mass, self._bias = np.zeros((JOINTS, JOINTS)), np.zeros(JOINTS)
        self.torque = self._gravity(position) + weight

    @property
    def busy(self) -> bool:
        return bool(self._schedule or self._ramp.any())

    def schedule(self, arrival: float, velocity: Array) -> None:
        self._schedule.append((arrival, velocity.copy()))

    def hang(self, mass: float) -> None:
        """Take an undeclared mass, kg, at the TCP. The physics of a step knows it; the servo's law does not."""
        self._payload = self._arm.point_load(mass, self._arm.settings.sim.payload_centre) if mass else None

    def _payload_torque(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        if self._payload is None:
            return np.zeros(JOINTS)
        return pin.rnea(self._payload, self._data, position, velocity, acceleration).copy()

    def declare(self, held: Obstacle | None, position: Array) -> None:
        """Count a held object as load. Its weight moves between the outside load and the model, with no jolt."""
        if held != self._held:
            before = self._gravity(position)
            self._held, self._model = held, self._arm.model_holding(held)
            self._outside += self._gravity(position) - before

    def _gravity(self, position: Array) -> Array:
        return pin.computeGeneralizedGravity(self._model, self._data, position).copy()

    def drive(self, position: Array, velocity: Array) -> Array:
        """Advance by a step, and return the torque of motor and friction during it."""
        self._run_actuator()
        # Friction is part of the implicit step too. Learnt a step late, it would make the light wrist stick and slip.
        built_up = self._drag - self.friction * velocity * (self._step / BREAKAWAY)
        self._drag = np.minimum(np.maximum(built_up, -self.friction), self.friction)
        self._track(position, velocity)
        return self.torque + self._drag

    def observe(self, velocity_change: Array) -> None:
        """Learn the outside load from what the step did."""
        unexplained = self._mass @ velocity_change / self._step + self._bias - self.torque - self._drag - self._outside
        self._outside += OUTSIDE_GAIN * unexplained

    def _run_actuator(self) -> None:
        """Advance the delay line, the dead-man and the ramp by a step."""
        end = self.time + self._step
        while True:
            arrival = self._schedule[0][0] if self._schedule else math.inf
            until = max(self.time, min(arrival, self._expiry, end))
            acceleration = self._arm.actuator.acceleration
            distance, self._ramp = ramped(self._ramp, self._command, acceleration, until - self.time)
            self._ramp_position += distance
            self.time = until
            if until >= end:
                return
            if arrival <= self._expiry:
                self._command, self._expiry = self._schedule.popleft()[1], until + self._arm.settings.dead_man
            else:
                self._command, self._expiry = np.zeros(JOINTS), math.inf

    def _track(self, position: Array, velocity: Array) -> None:
        """Low-pass the ramp, and track it for a step with an implicit (and so stable) joint impedance."""
        step, model, data = self._step, self._arm.model, self._data
        wanted_velocity = (self._ramp_position - self._wanted) / (FILTER_TIME + step)
        acceleration = (wanted_velocity - self._wanted_velocity) / step
        slip = self._wanted_velocity - velocity
        spring = self._stiffness * (self._wanted - position + step * slip) + self._damping * slip
        self._wanted += step * wanted_velocity
        self._wanted_velocity = wanted_velocity
        self._mass = mass = pin.crba(model, data, position).copy()
        if self._held:
            # Fed forward only: in the feedback, the inertia of an object that has slipped out would shake the wrist.
            bias = pin.rnea(self._model, data, position, velocity, acceleration) - mass @ acceleration
        else:
            bias = pin.nonLinearEffects(model, data, position, velocity).copy()
        if self._payload is not None:
            load, extra = (
                self._payload_torque(position, velocity, acceleration),
                pin.crba(self._payload, data, position),
            )
            spring, bias = spring - load, bias + load - extra @ acceleration
            mass += extra
        self._bias = bias
        # The implicit step must know the outside load, or the light wrist would be far softer than its stiffness.
        acceleration += np.linalg.solve(mass + self._implicit, spring + self._outside + self._drag)
        torque = mass @ acceleration + bias - self._outside - self._drag
        self.torque = np.minimum(np.maximum(torque, -self._torque_limit), self._torque_limit)


class CompliantServo(Servo):
    """Its commands are targets at rest, with no ramp, filter or dead-man."""

    _stiffness, _damping = compliance.STIFFNESS, compliance.DAMPING

    def _run_actuator(self) -> None:
        self.time += self._step
        while self._schedule and self._schedule[0][0] <= self.time - self._step / 2:
            self._ramp_position = self._schedule.popleft()[1]
            self._wanted = self._ramp_position.copy()
