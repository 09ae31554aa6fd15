"""The compliant mode: a spring from each joint to a target at rest, which the driver moves along its ramp."""

import numpy as np
from scipy.linalg import expm

from surehand.kernels.load import GRAVITY
from surehand.messages import JOINTS, Array

STIFFNESS = np.array([600.0, 600, 600, 600, 250, 150, 50])  # N m/rad
TRAIL = 0.08  # s by which each joint trails a moving target: its damping over its stiffness
DAMPING = TRAIL * STIFFNESS  # N m s/rad
MAX_LEAD = 0.08  # rad of a target over the measured position, which also bounds the spring's torque
MAX_SPEED = 0.55 * MAX_LEAD / TRAIL  # rad/s; the rest of the lead is left for loads
# How far an undeclared load can bend each spring, rad/kg: its weight on the joint's longest lever.
SAG = GRAVITY * np.array([0.4, 0.85, 0.85, 0.6, 0.25, 0.25, 0.05]) / STIFFNESS
SAG_SPEED = 0.2  # rad/s from which all of that is allowed for


def next_target(target: Array, travel: Array, position: Array) -> Array:
    return np.clip(target + travel, position - MAX_LEAD, position + MAX_LEAD)


def spring_step(mass: Array, delay: float, period: float) -> Array:
    """(14, 21): from the lead, the velocity and the target's step, which comes `delay` s late, to a tick's travel
    and the next velocity. It is exact for a constant (7, 7) mass matrix, with no load and no friction.
    """
    zero, one, inverse = np.zeros((JOINTS, JOINTS)), np.eye(JOINTS), np.linalg.inv(mass)
    flow = np.block([[zero, -one], [inverse * STIFFNESS, -inverse * DAMPING]])  # of the lead and the velocity
    after = np.hstack([expm(flow * period), expm(flow * (period - delay))[:, :JOINTS]])
    return np.vstack([np.hstack([one, zero, one]) - after[:JOINTS], after[JOINTS:]])


def settling_radius(lead: Array, velocity: Array, speed: float, payload: float) -> Array:
    """How far the arm may settle from where its velocity alone would carry it, rad.

    A lead that speed does not explain is a force, which may hold or let go. A moving arm may also sag anew.
    """
    return np.abs(lead - TRAIL * velocity) + payload * SAG * min(1.0, speed / SAG_SPEED)
