"""Streamed poses as a moving joint-space target."""

from collections import deque

import numpy as np

from surehand.messages import JOINTS, Array
from surehand.planning.cartesian import ANCHOR_PULL
from surehand.planning.guide import Guide
from surehand.planning.references import Pursuit
from surehand.scene.goals import Goal

# A stream is followed more closely than a goal's defaults ask, or a slow one would move the arm in steps.
STREAM_TOLERANCES = {"position_tolerance": 0.0005, "orientation_tolerance": 0.004}
LARGEST_JUMP = 1.0  # rad: a solution further than this from the last is left to the guide
LONGEST_INTERVAL = 0.15  # s: poses further apart are separate goals, and no motion is read into them
FITTED_TIME, FITTED_POSES = 0.11, 4  # the target's motion is fitted to this long a past, and at least so many poses
OVERDUE = 1.5  # intervals after which the target is taken to have stopped
JITTER = 0.005  # rad by which a pose may miss the fitted motion, beyond what the acceleration limit explains


class PoseStream:
    """Carries the target forward by a parabola through its recent past, which makes up for the loop's delay."""

    def __init__(self) -> None:
        self._last: Pursuit | None = None
        self._past: deque[tuple[float, Array]] = deque(maxlen=128)  # the sender's times, and the solutions
        self._goal: Goal | None = None
        self._anchor: Array = np.zeros(JOINTS)

    def pursuit(self, guide: Guide, goal: Goal, position: Array, now: float, stamp: float) -> Pursuit | None:
        """None unless the pose lies straight ahead of the arm. `stamp` is the sender's time, in s."""
        last, self._last = self._last if self._last and now - self._last.time < LONGEST_INTERVAL else None, None
        if last is None:
            self._anchor = position
        arm, near = guide.space.arm, last.end if last else position
        # Solved again, a repeated pose would let the elbow creep towards the anchor.
        repeated, self._goal = last and goal == self._goal, goal
        target = near if repeated else guide.targets.nearby(goal, near, self._anchor, ANCHOR_PULL)
        if target is None or np.abs(target - near).max() > LARGEST_JUMP:
            return None
        if not guide.straight(position, target).verified:
            return None
        interval = stamp - self._past[-1][0] if last else 0.0
        if not (last and 0 < interval < LONGEST_INTERVAL and _continues(last, target, interval, arm.spec.acceleration)):
            self._past.clear()
        self._past.append((stamp, target))
        expiry = now + OVERDUE * interval + arm.settings.period
        velocity, acceleration = self._motion()
        self._last = Pursuit(target, velocity, acceleration, now, expiry)
        return self._last

    def _motion(self) -> Array:
        """The newest velocity and acceleration, (2, 7). Too few poses, or a repeated one, give none."""
        while len(self._past) > FITTED_POSES and self._past[-1][0] - self._past[0][0] > FITTED_TIME:
            self._past.popleft()
        times, targets = (np.array(column) for column in zip(*self._past, strict=True))
        if len(times) < FITTED_POSES or np.abs(targets[-1] - targets[-2]).max() < 1e-4 * (times[-1] - times[-2]):
            return np.zeros((2, JOINTS))
        ages = times - times[-1]
        return np.linalg.lstsq(np.column_stack([ages**0, ages, ages**2 / 2]), targets, rcond=None)[0][1:]


def _continues(last: Pursuit, target: Array, interval: float, acceleration: tuple[float, ...]) -> bool:
    """Whether a target goes on from the last as an arm could. Anything else is a jump, and no motion."""
    unexplained = np.abs(target - last.end - last.velocity * interval)
    speed_unknown = 0.0 if last.velocity.any() else 1.5 * interval
    return bool((unexplained < np.array(acceleration) * interval**2 + JITTER + speed_unknown).all())
