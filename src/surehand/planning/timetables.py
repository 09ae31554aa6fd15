"""From a timed trajectory to a joint position for each tick."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator
from scipy.spatial.transform import Rotation, Slerp

from surehand.errors import ErrorCode, InputError
from surehand.kernels.clearance import sweep
from surehand.kernels.envelope import hand_shares
from surehand.kernels.follow import HAND_SHARE
from surehand.messages import Array
from surehand.planning.cartesian import joint_path
from surehand.planning.targets import Targets
from surehand.robot.arm import Arm
from surehand.robot.tcp import tcp_pose
from surehand.safety.space import FreeSpace
from surehand.safety.tube import NO_ROOM
from surehand.scene.goals import Goal
from surehand.scene.trajectories import Trajectory

EASED_SEGMENT = 0.2  # s: a first or last segment at least this long begins or ends at rest
SPEED_LEEWAY = 1.05


def _knots(trajectory: Trajectory, name: str, present: Array) -> tuple[Array, Array]:
    times, values = trajectory.column("time"), trajectory.column(name)
    if times[0] > 0:
        return np.r_[0, times], np.vstack([present, values])
    return (times, values) if len(times) > 1 else (np.array([0, 1e-3]), np.vstack([values, values]))


def _ticks(arm: Arm, times: Array) -> Array:
    return np.minimum(np.arange(arm.settings.ticks(times[-1]) + 1) * arm.settings.period, times[-1])


def _sample(arm: Arm, times: Array, values: Array, slopes: Array | None = None) -> Array:
    """Without slopes, the curve never overshoots its points."""
    if slopes is None:
        slopes = PchipInterpolator(times, values).derivative()(times)
        slopes[[0, -1]] *= np.diff(times)[[0, -1], None] < EASED_SEGMENT
    return CubicHermiteSpline(times, values, slopes)(_ticks(arm, times))


def joint_table(arm: Arm, trajectory: Trajectory, position: Array, velocity: Array) -> Array:
    """(n, 7) for a joint trajectory, from the present position and velocity."""
    for index, point in enumerate(trajectory.points):
        arm.check_within_limits(point.joints or (), f"points[{index}]")
    slopes = _knots(trajectory, "velocities", velocity)[1] if trajectory.points[0].velocities else None
    return _sample(arm, *_knots(trajectory, "joints", position), slopes)


def _pose_table(arm: Arm, trajectory: Trajectory, present: Array) -> Array:
    here = tcp_pose(arm, present)
    times, points = _knots(trajectory, "position", here[:, 3])
    turns = Rotation.from_quat(_knots(trajectory, "orientation", Rotation.from_matrix(here[:, :3]).as_quat())[1])
    eased = _sample(arm, times, times[:, None])[:, 0].clip(0, times[-1])
    return np.dstack([Slerp(times, turns)(eased).as_matrix(), _sample(arm, times, points)])


def checked_table(space: FreeSpace, trajectory: Trajectory, present: Array, speed_cap: Array) -> Array:
    """(n, 7) positions that are clear and slow enough, or an InputError that says when they are not."""
    arm, first = space.arm, trajectory.points[0]
    if first.joints:
        return _checked(space, joint_table(arm, trajectory, present, 0 * present), speed_cap)
    targets, poses, starts = Targets(space), _pose_table(arm, trajectory, present), [present]
    if first.time == 0:
        goal = Goal(position=first.position, orientation=first.orientation)
        nearby = targets.nearby(goal, present)
        starts = [*([] if nearby is None else [nearby]), *targets.all(goal, present, arm.settings.seed)]
    errors = []
    for start in starts:
        try:
            table = joint_path(arm, targets.bounds, start, poses)
            if len(table) < len(poses):
                when = len(table) * arm.settings.period
                raise InputError(f"trajectory: at {when:.2f} s it leaves the arm's reach", ErrorCode.UNREACHABLE)
            return _checked(space, table, speed_cap)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _checked(space: FreeSpace, table: Array, speed_cap: Array) -> Array:
    arm, period = space.arm, space.arm.settings.period
    velocities = np.diff(table, axis=0) / period
    shares = np.maximum(
        np.abs(velocities / speed_cap).max(axis=1), hand_shares(arm.limits, arm.chain, table, velocities) / HAND_SHARE
    )
    if shares.max() > SPEED_LEEWAY:
        raise InputError(
            f"trajectory: at {shares.argmax() * period:.2f} s it needs {shares.max():.0%} of the speed cap"
        )
    for row in range(0, len(table) - 1, arm.window):
        part = table[row : row + arm.window + 1]
        slack, constraint = sweep(space.packed, part, np.zeros_like(part), NO_ROOM)
        if constraint >= 0:
            cause = f"soon after {row * period:.1f} s {space.describe(slack, constraint).detail}"
            raise InputError(f"trajectory: {cause}", ErrorCode.GOAL_IN_COLLISION)
    return table
