"""A log at any sample rate, brought onto the stack's ticks."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline

from surehand.errors import InputError
from surehand.estimation.estimator import SENSOR_COVARIANCE
from surehand.kernels.actuator import ramped
from surehand.learning.episodes import Episode
from surehand.messages import JOINTS, ArmState, Array
from surehand.robot.arm import Arm

GAP = 1.6  # samples or ticks, whichever are longer, beyond which nothing is interpolated
COMMAND_HOLD = 0.25  # s for which a command that is not repeated counts as in force
LIMIT_SLACK = 0.3  # rad; the limits of one model differ between firmware versions
LONGEST_LOG = 6 * 3600.0  # s
SAME_TIME = 1e-5  # s


@dataclass(frozen=True)
class Log:
    """Times are (n,), in s and rising. Joint arrays are (n, 7), in rad and rad/s."""

    time: Array
    position: Array
    velocity: Array
    command_time: Array
    command: Array
    lead: Array | None = None  # of the compliant mode's targets, at `time`


def on_ticks(arm: Arm, log: Log) -> Episode:
    """A state for each tick that the log covers. Ticks in a gap are left out, so that no window spans one."""
    _check(arm, log)
    acceleration, period, _ = arm.actuator
    times = log.time[0] + period * np.arange(int((log.time[-1] - log.time[0] + SAME_TIME) / period) + 1)
    after = np.searchsorted(log.time, times - SAME_TIME).clip(0, len(log.time) - 1)
    spans = np.diff(log.time, prepend=log.time[0])
    measured = (spans[after] <= GAP * max(np.median(spans[1:]), period)) | (log.time[after] - times < SAME_TIME)
    positions = CubicHermiteSpline(log.time, log.position, log.velocity)(times)
    velocities, leads = (
        make_interp_spline(log.time, values, k=1)(times)
        for values in (log.velocity, np.zeros_like(log.velocity) if log.lead is None else log.lead)
    )

    in_force = np.searchsorted(log.command_time, times + period / 2 - SAME_TIME) - 1  # at the middle of each tick
    commands, ages = log.command[in_force], times - log.command_time[in_force]
    hold = max(COMMAND_HOLD, GAP * np.median(np.diff(log.command_time)))
    known = measured & (in_force >= 0) & ((ages <= hold) | ~commands.any(axis=1))

    states: list[ArmState] = []
    for tick in np.flatnonzero(known).tolist():
        ramp = velocities[tick].copy()  # the best guess after a gap
        if states and states[-1].tick == tick - 1:
            ramp = ramped(states[-1].ramp, states[-1].applied, acceleration, period)[1]
        torque = np.zeros(JOINTS)
        states.append(
            ArmState(
                0,
                tick,
                positions[tick],
                velocities[tick],
                SENSOR_COVARIANCE,
                torque,
                ramp,
                commands[tick],
                lead=leads[tick],
            )
        )
    if not states:
        raise InputError("its states and its commands do not overlap in time")
    return states


def _check(arm: Arm, log: Log) -> None:
    """Catch other units and mixed-up columns, which would otherwise train a model of nothing."""
    if min(len(log.time), len(log.command_time)) < 2:
        raise InputError("it has fewer than two whole samples")
    if arm.settings.compliant and log.lead is None:
        raise InputError("the compliant mode needs its targets: a bag of ours, or CSV columns target1…target7")
    if log.lead is not None and not arm.settings.compliant:
        raise InputError("it has the compliant mode's targets; give --set control_mode=compliant")
    outside = (log.position < arm.limits.lower - LIMIT_SLACK) | (log.position > arm.limits.upper + LIMIT_SLACK)
    too_fast = np.abs(log.command) > 2 * arm.limits.velocity, np.abs(log.velocity) > 2 * arm.limits.velocity
    for name, values, bad in zip(
        ("position", "command", "velocity"),
        (log.position, log.command, log.velocity),
        (outside, *too_fast),
        strict=True,
    ):
        for row, joint in np.argwhere(bad)[:1]:
            raise InputError(
                f"joint {joint + 1} has the {name} {values[row, joint]:g}, far outside the {arm.name}'s limits; "
                "the units are rad and rad/s, and --robot names the arm"
            )
    spans = np.diff(log.time)
    if log.time[-1] - log.time[0] > LONGEST_LOG or np.median(spans) >= 1:
        raise InputError(f"its samples are {np.median(spans):g} s apart and span {spans.sum():g} s; time is in seconds")
    regular = spans <= 3 * np.median(spans)
    velocity = (log.velocity[1:] + log.velocity[:-1])[regular] / 2
    moved = (np.diff(log.position, axis=0)[regular] * np.sign(velocity)).sum(axis=0)
    expected = spans[regular] @ np.abs(velocity)
    for joint in np.flatnonzero((expected > 0.2 + 0.02 * spans.sum()) & (np.abs(moved - expected) > 0.5 * expected)):
        raise InputError(
            f"joint {joint + 1} travels {moved[joint]:.3g} rad where its velocity says {expected[joint]:.3g}; "
            "check the order of the joints, and that time is in seconds"
        )
