"""An outside policy's commands. Each becomes a wanted joint velocity for every tick until it expires."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surehand.errors import InputError
from surehand.kernels.follow import ease
from surehand.kernels.kinematics import tcp_jacobian
from surehand.messages import JOINTS, ArmState, Array
from surehand.planning.references import Timetable
from surehand.planning.timetables import joint_table
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.trajectories import Trajectory

DAMPING = 0.03  # of the inverse Jacobian, so that a twist slows down at a singularity
LONGEST_CHUNK, MAX_CHUNK_POINTS = 10.0, 500  # s
SETTLED = 2e-4  # rad


@dataclass(frozen=True)
class PolicyCommand:
    wanted: Callable[[Array, Array], Array]  # from the next tick's (3, 7) state and the speed cap
    duration: float  # s that it lasts by itself, before the policy's timeout starts


def _finite(values: Array, field: str, count: int) -> Array:
    values = np.array(values, dtype=float)
    if values.shape != (count,) or not np.isfinite(values).all():
        raise InputError(f"{field}: expected {count} finite numbers, got {values.tolist()}")
    return values


def joint_velocity(velocity: Array) -> PolicyCommand:
    velocity = _finite(velocity, "velocity", JOINTS)
    return PolicyCommand(lambda start, cap: velocity, 0.0)


def twist(arm: Arm, velocity: Array) -> PolicyCommand:
    """The TCP's linear and angular velocity, (6,), along the base's axes."""
    velocity = _finite(velocity, "twist", 6).clip(-1e6, 1e6)

    def wanted(start: Array, cap: Array) -> Array:
        jacobian = tcp_jacobian(arm.chain, start[0] + 0.5 * arm.settings.period * start[2])
        return jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + DAMPING**2 * np.eye(6), velocity)

    return PolicyCommand(wanted, 0.0)


def joint_trajectory(arm: Arm, trajectory: Trajectory, state: ArmState) -> PolicyCommand:
    """A chunk of joint positions that starts now."""
    if trajectory.points[-1].time > LONGEST_CHUNK:
        raise InputError(f"points: a chunk may last {LONGEST_CHUNK:g} s at most")
    table = Timetable(joint_table(arm, trajectory, state.position, state.ramp), verified=False, row=0)

    def wanted(start: Array, cap: Array) -> Array:
        commands, _ = table.unroll(arm, start, cap, 1, 0.0)
        settled = not table.is_running(0.0) and np.abs(start[0] - table.end).max() < SETTLED
        return np.zeros(JOINTS) if settled else commands[0]

    return PolicyCommand(wanted, trajectory.points[-1].time)


def action_for(command: PolicyCommand, space: FreeSpace, state: ArmState, speed_cap: Array) -> Array:
    """The command ramped, capped, and slowed near joint limits. A wanted velocity of zero is a full stop."""
    arm = space.arm
    travel, ramp = arm.in_flight(state)
    start = np.array([state.position + travel, ramp, ramp])
    wanted = command.wanted(start, speed_cap)
    return ease(arm.actuator, arm.limits, space.packed, speed_cap, start, wanted) if wanted.any() else np.zeros(JOINTS)
