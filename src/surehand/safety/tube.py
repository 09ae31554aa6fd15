"""Step 4 of the gate: where an action can take the arm, and whether all of that is allowed."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from surehand.kernels.clearance import Room, sweep, tightest_row
from surehand.kernels.envelope import ACTION_ROW, HAND_LINEAR, ROWS, STOP_ROWS, Braking, envelope, worst_speed
from surehand.messages import JOINTS, ArmState, Array, Prediction, Reason
from surehand.models.ensemble import state_blocks
from surehand.robot.arm import Arm
from surehand.robot.compliance import settling_radius
from surehand.safety.score import sigma
from surehand.safety.space import NO_SLACKS, Finding, FreeSpace
from surehand.safety.torque import overload

STATE_SIGMAS = 5.0
HAND_SPEED_SHARE = 0.94  # of the hand's limits, as a loaded arm overshoots its command
ESCAPE_SPEED = 0.06  # rad/s
FLIGHT_ROWS = (0, ACTION_ROW + 1, ACTION_ROW + 3, ROWS - 1)  # of the envelope: stretches checked each in its own time
REPORTED_SLACK = 0.25  # a margin beyond this is reported as this
NO_ROOM = Room(0.0, 0.0, np.empty((0, JOINTS + 1)))
CLEAR = Finding(Reason.CLEAR, 0.0, "")


@dataclass(frozen=True, slots=True)
class Sleeve:
    """Joint boxes along a path that starts at the present state. Both are (rows, 7), rad."""

    path: Array
    radii: Array

    def holds(self, position: Array, rows: slice) -> bool:
        path, radii = self.path[rows], self.radii[rows]
        return bool(((path - radii).min(axis=0) <= position).all() and (position <= (path + radii).max(axis=0)).all())


@dataclass(frozen=True, slots=True)
class Tube:
    """The union of the model's calibrated forecast and the model-free braking envelope."""

    state: ArmState
    action: Array
    forecast: Sleeve
    envelope: Sleeve
    velocities: Array  # along the envelope

    def holds(self, position: Array, ticks: int) -> bool:
        """Whether the arm is inside, one or two ticks after the tube's state."""
        return self.forecast.holds(position, slice(ticks, ticks + 1)) or self.envelope.holds(
            position, slice(0, ACTION_ROW - 1 + ticks)
        )


def _breach(space: FreeSpace, *sleeves: Sleeve) -> tuple[float, int]:
    for sleeve in sleeves:
        if (found := sweep(space.packed, sleeve.path, sleeve.radii, NO_ROOM))[1] >= 0:
            return found
    return 0.0, -1


def braking_range(arm: Arm) -> Braking:
    settings, gate = arm.settings, arm.settings.gate
    return Braking(arm.actuator, settings.dead_man, gate.max_delay, gate.min_braking, gate.max_payload)


class TubeCheck:
    """Builds tubes and judges them against one free space."""

    def __init__(self, space: FreeSpace) -> None:
        self.space = space
        self._arm = space.arm
        self._braking = braking_range(space.arm)

    def build(self, state: ArmState, action: Array, future: Prediction, bound: float) -> Tube:
        radii = bound * sigma(state, future, self._arm.settings.period)
        forecast = Sleeve(np.vstack([state.position, future.mean]), np.vstack([radii[0], radii]))
        path, velocities, radii = self._envelope(state, action)
        return Tube(state, action, forecast, Sleeve(path, radii), velocities)

    def _envelope(self, state: ArmState, action: Array) -> tuple[Array, Array, Array]:
        doubt = STATE_SIGMAS * np.sqrt(state.covariance[:, 0, 0])
        if self._arm.settings.compliant:
            speed = np.abs([state.velocity, state.ramp, state.applied, action]).max()
            doubt = doubt + settling_radius(state.lead, (state.velocity + state.ramp) / 2, speed, self._braking.payload)
        return envelope(self._braking, state_blocks(state), state.applied, action, doubt)

    def judge(self, tube: Tube, speed_cap: Array) -> Finding:
        """The first limit that the tube breaks. Otherwise its reason is CLEAR, or ESCAPE from a broken margin."""
        if finding := self._too_sudden(tube, speed_cap) or self._too_fast(tube) or self._too_heavy(tube):
            return finding
        slack, constraint = _breach(self.space, tube.envelope, tube.forecast)
        if constraint < 0:
            return CLEAR
        return self._flight(tube) or self._escape(tube) or self.space.describe(slack, constraint)

    def tightest(self, tube: Tube) -> Finding:
        """The least slack at the rows of a tube: for reports, as `judge` stops at the first breach."""
        found = tightest_row(self.space.packed, tube.envelope.path, tube.envelope.radii, REPORTED_SLACK, NO_SLACKS)
        path, radii = tube.forecast.path[-1:], tube.forecast.radii[-1:]
        return self.space.describe(*min(found, tightest_row(self.space.packed, path, radii, REPORTED_SLACK, NO_SLACKS)))

    def _too_sudden(self, tube: Tube, speed_cap: Array) -> Finding | None:
        acceleration, period, _ = self._arm.actuator
        ramp = self._arm.in_flight(tube.state)[1]
        # When the cap has just fallen below the arm's speed, slowing down is allowed.
        slowing = (np.abs(tube.action) <= np.abs(ramp)).all() and (
            np.abs(tube.action - ramp) > 0.5 * acceleration * period
        ).any()
        slack = np.full(JOINTS, np.inf) if slowing else speed_cap - np.abs(tube.action)
        if slack.min() < 0:
            joint = int(slack.argmin())
            detail = (
                f"{self._arm.joint_names[joint]} is {-slack[joint]:.3g} rad/s over its cap of {speed_cap[joint]:.3g}"
            )
            return Finding(Reason.VELOCITY, slack[joint], detail)
        slack = acceleration - np.abs(tube.action - ramp) / period
        if slack.min() < 0:
            joint = int(slack.argmin())
            detail = f"{self._arm.joint_names[joint]} is {-slack[joint]:.3g} rad/s² over its acceleration limit"
            return Finding(Reason.ACCELERATION, slack[joint], detail)
        return None

    def _too_fast(self, tube: Tube) -> Finding | None:
        arm = self._arm
        linear, angular = HAND_SPEED_SHARE * arm.limits.hand_linear, HAND_SPEED_SHARE * arm.limits.hand_angular
        limits = arm.limits._replace(hand_linear=linear, hand_angular=angular)
        slack, which = worst_speed(limits, arm.chain, tube.envelope.path, tube.velocities, tube.envelope.radii)
        if slack >= 0:
            return None
        name, unit = (
            arm.joint_names[which] if which < JOINTS else "the hand",
            "m/s" if which == HAND_LINEAR else "rad/s",
        )
        return Finding(Reason.VELOCITY, slack, f"{name} would be {-slack:.3g} {unit} over its velocity limit")

    def _too_heavy(self, tube: Tube) -> Finding | None:
        return overload(
            self._arm, self.space.world.held, max(tube.state.payload, 0.0), tube.envelope.path, tube.velocities
        )

    def _flight(self, tube: Tube) -> Finding | None:
        """Where a stop, too, is in a moving obstacle's path, admit an action at any speed if it stays ahead of the
        obstacle and ends further out of its path."""
        space, settings, moved = self.space, self._arm.settings, tube.envelope
        if not space.layout.has_movers or _breach(space.but(horizon=None), moved, tube.forecast)[1] >= 0:
            return None
        stopped = Sleeve(self._envelope(tube.state, np.zeros(JOINTS))[0], moved.radii)
        (before, worst), after = space.slack(stopped.path[-1], 0.0), space.slack(moved.path[-1], 0.0)[0]
        if _breach(space, stopped)[1] < 0 or after < before:
            return None
        held = settings.gate.window - settings.braking_time
        stop_time = np.abs(tube.action / self._arm.actuator.acceleration).max() / settings.gate.min_braking
        times = np.r_[np.zeros(ACTION_ROW + 1), np.linspace(held, held + stop_time, STOP_ROWS + 1)]
        for first, last in pairwise(FLIGHT_ROWS):
            lead = times[first] * settings.gate.min_braking  # a stronger arm is there sooner
            stretch = Sleeve(moved.path[first : last + 1], moved.radii[first : last + 1])
            if _breach(space.but(lead=lead, horizon=times[last] - lead), stretch)[1] >= 0:
                return None
        return Finding(
            Reason.ESCAPE, before, f"leaving: {space.describe(before, worst).detail or 'the path of an obstacle'}"
        )

    def _escape(self, tube: Tube) -> Finding | None:
        """Admit a slow action if a stop breaks a margin too, and it improves the worst one and worsens no other."""
        if np.abs(tube.velocities).max() > ESCAPE_SPEED:
            return None
        # Both paths get the tube's widest radius, and half a step for what lies between rows.
        moved, stopped = tube.envelope.path, self._envelope(tube.state, np.zeros(JOINTS))[0]
        radius = np.maximum(tube.envelope.radii.max(axis=0), tube.forecast.radii.max(axis=0))
        radius += 0.5 * np.abs(np.diff(moved, axis=0)).max(axis=0)

        def slacks(path: Array) -> Array:
            each = np.zeros(self.space.constraint_count)
            tightest_row(self.space.packed, path, np.tile(radius, (len(path), 1)), 0.0, each)
            return each

        at_rest, after = slacks(stopped[-1:]), slacks(moved[-1:])
        worst, rounding = int(at_rest.argmin()), 2e-6
        improves = after[worst] > at_rest[worst] + rounding and (after >= at_rest - rounding).all()
        if not improves or (slacks(moved) < slacks(stopped) - rounding).any():
            return None
        return Finding(Reason.ESCAPE, at_rest[worst], f"leaving: {self.space.describe(at_rest[worst], worst).detail}")


def warm_up(check: TubeCheck) -> None:
    """Run every kernel of the check once, so that none compiles inside a tick."""
    arm, still = check.space.arm, np.zeros((1, JOINTS))
    state = ArmState.at_rest(np.array(arm.settings.start))
    tube = check.build(state, state.applied, Prediction(still, state.position[None], still, still), 1.0)
    check.judge(tube, arm.speed_cap())
    check.tightest(tube)
