"""The state estimator: a Kalman filter on each joint, and the torque that the dynamics do not explain."""

import numpy as np
import pinocchio as pin

from surehand.estimation.load import LoadFilter, PayloadFit
from surehand.estimation.objects import ObjectFilter
from surehand.kernels.joint_filter import POSITION_VARIANCE, VELOCITY_VARIANCE, filtered
from surehand.messages import JOINTS, ArmState, Measurement
from surehand.robot.arm import STIFF_LAG, Arm
from surehand.scene.obstacles import Obstacle

SENSOR_COVARIANCE = np.tile(np.diag([POSITION_VARIANCE, VELOCITY_VARIANCE]), (JOINTS, 1, 1))
TORQUE_FILTER_TIME = 0.03  # s


class Estimator:
    def __init__(self, arm: Arm) -> None:
        self.dropped = 0  # samples that were late, repeated or not finite
        self.objects = ObjectFilter(arm)
        self._arm = arm
        self._model, self._data = arm.model, arm.model.createData()
        self._kilogram = arm.point_load(1.0)
        self._payload = PayloadFit(arm.settings.period)
        self._load, self._inertial = LoadFilter(arm), np.zeros(JOINTS)
        self._actuator = arm.actuator._replace(lag=STIFF_LAG)  # a spring's longer lag counts as drift
        self._state: ArmState | None = None
        still = np.zeros((4, JOINTS))
        filtered(self._actuator, still, SENSOR_COVARIANCE, 1.0, still[:2])  # compiles before the first tick

    def set_held(self, held: Obstacle | None) -> None:
        """Count a held object's weight as the arm's own."""
        self._model = self._arm.model_holding(held)
        self._load.forget()

    def update(self, sample: Measurement) -> ArmState | None:
        """The state at the sample's tick, or None for a sample that is late or unusable."""
        last = self._state if self._state and self._state.session == sample.session else None
        values = np.array([sample.position, sample.velocity, sample.torque, sample.ramp, sample.applied, sample.lead])
        if (last and sample.tick <= last.tick) or not np.isfinite(values).all():
            self.dropped += 1
            return None
        mean, covariance = values[:2], SENSOR_COVARIANCE
        acceleration, previous_torque, blend = np.zeros(JOINTS), np.zeros(JOINTS), 1.0
        if last:
            elapsed = (sample.tick - last.tick) * self._arm.settings.period
            earlier = np.array([last.position, last.velocity, last.ramp, last.applied])
            mean, covariance = filtered(self._actuator, earlier, last.covariance, elapsed, mean)
            acceleration = (mean[1] - last.velocity) / elapsed
            previous_torque, blend = last.external_torque, elapsed / (elapsed + TORQUE_FILTER_TIME)
        position, velocity = mean
        external = pin.rnea(self._model, self._data, position, velocity, acceleration) - sample.torque
        unit = -pin.rnea(self._kilogram, self._data, position, velocity, acceleration)
        self._payload.update(external, unit)
        # A torque is of one instant and an acceleration of a whole tick, so they part where the acceleration changes.
        before, self._inertial = self._inertial, pin.crba(self._model, self._data, position) @ acceleration
        self._load.update(position, external, unit, 2 * np.maximum(np.abs(before), np.abs(self._inertial)))
        external = previous_torque + blend * (external - previous_torque)
        self.objects.advance(sample.tick * self._arm.settings.period, position)
        self._state = ArmState(
            sample.session,
            sample.tick,
            position,
            velocity,
            covariance,
            external,
            sample.ramp,
            sample.applied,
            sample.fault,
            sample.hand,
            self._payload.mass,
            sample.lead,
            self._load.mean,
            self._load.covariance.ravel(),
            self.objects.states,
        )
        return self._state
