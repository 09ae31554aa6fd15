"""The state estimator: a Kalman filter on each joint, and the torque that the dynamics do not explain."""

import numpy as np
import pinocchio as pin

from surehand.estimation.load import LoadFilter, PayloadFit
from surehand.estimation.objects import ObjectFilter
from surehand.kernels.actuator import ramped
from surehand.messages import JOINTS, ArmState, Array, Measurement
from surehand.robot.arm import STIFF_LAG, Arm
from surehand.scene.obstacles import Obstacle

POSITION_NOISE, VELOCITY_NOISE = 1e-5, 2e-3  # rad and rad/s, standard deviations
# Spectral densities of what the actuator's ramp does not explain: of velocity at rest, and for each rad/s of speed.
# They are generous, so that the filter follows the sensors at once when the arm is pushed.
DRIFT_AT_REST, DRIFT_IN_MOTION = 1e-3, 0.1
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
        self._noise = np.diag([POSITION_NOISE**2, VELOCITY_NOISE**2])
        self._state: ArmState | None = None
        ramped(np.zeros(JOINTS), np.zeros(JOINTS), arm.actuator.acceleration, 0.0)  # compiles before the first tick

    def set_held(self, held: Obstacle | None) -> None:
        """Count a held object's weight as the arm's own."""
        self._model = self._arm.model_holding(held)
        self._load.forget()

    def update(self, sample: Measurement) -> ArmState | None:
        """The state at the sample's tick, or None for a sample that is late or unusable."""
        last = self._state if self._state and self._state.session == sample.session else None
        values = (sample.position, sample.velocity, sample.torque, sample.ramp, sample.applied, sample.lead)
        if (last and sample.tick <= last.tick) or not np.isfinite(values).all():
            self.dropped += 1
            return None
        mean = np.stack([sample.position, sample.velocity], axis=1)
        covariance = np.broadcast_to(self._noise, (JOINTS, 2, 2))
        acceleration, previous_torque, blend = np.zeros(JOINTS), np.zeros(JOINTS), 1.0
        if last:
            elapsed = (sample.tick - last.tick) * self._arm.settings.period
            expected, doubt = self._predict(last, elapsed)
            gain = doubt @ np.linalg.inv(doubt + self._noise)
            mean = expected + (gain @ (mean - expected)[..., None])[..., 0]
            covariance = gain @ self._noise
            acceleration = (mean[:, 1] - last.velocity) / elapsed
            previous_torque, blend = last.external_torque, elapsed / (elapsed + TORQUE_FILTER_TIME)
        position, velocity = mean.T.copy()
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

    def _predict(self, last: ArmState, elapsed: float) -> tuple[Array, Array]:
        """The (7, 2) mean and (7, 2, 2) covariance after `elapsed` s under the last command."""
        (acceleration, period, _), lag = self._arm.actuator, STIFF_LAG  # a spring's longer lag counts as drift
        travel, velocity = ramped(last.ramp, last.applied, acceleration, elapsed - lag)
        mean = np.stack([last.position + 0.5 * lag * (last.velocity + last.ramp) + travel, velocity], axis=1)
        transition = np.array([[1, elapsed], [0, 1]])
        speed = max(np.abs(last.velocity).max(), np.abs(velocity).max())
        # Across a gap the commands are unknown, and may have used all of the acceleration.
        density = DRIFT_AT_REST + DRIFT_IN_MOTION * speed + acceleration**2 * max(elapsed - period, 0)
        drift = np.array([[elapsed**3 / 3, elapsed**2 / 2], [elapsed**2 / 2, elapsed]])
        return mean, transition @ last.covariance @ transition.T + density[:, None, None] * drift
