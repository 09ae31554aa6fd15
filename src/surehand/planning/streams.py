"""Streamed poses as a moving joint-space target."""

import numpy as np

from surehand.messages import JOINTS, Array
from surehand.planning.cartesian import ANCHOR_PULL
from surehand.planning.guide import Guide
from surehand.planning.references import Pursuit
from surehand.scene.goals import Goal

# A stream is followed more closely than a goal's defaults ask, or a slow one would move the arm in steps.
STREAM_TOLERANCES = {"position_tolerance": 0.0005, "orientation_tolerance": 0.004}
LARGEST_JUMP = 1.0  # rad: a solution further than this from the last is left to the guide
INTERVALS = (0.002, 0.15)  # s between poses from which a velocity is taken
OVERDUE = 2.0  # intervals after which the target is taken to have stopped
VELOCITY_FILTER_TIME = 0.012  # s


class PoseStream:
    def __init__(self) -> None:
        self._last: Pursuit | None = None
        self._stamp = 0.0
        self._anchor: Array = np.zeros(JOINTS)

    def pursuit(self, guide: Guide, goal: Goal, position: Array, now: float, stamp: float) -> Pursuit | None:
        """None unless the pose lies straight ahead of the arm. `stamp` is the sender's time, in s."""
        interval, self._stamp = stamp - self._stamp, stamp
        last, self._last = self._last if self._last and now - self._last.time < INTERVALS[1] else None, None
        if last is None:
            self._anchor = position
        near = last.end if last else position
        target = guide.targets.nearby(goal, near, self._anchor, ANCHOR_PULL)
        if (
            target is None
            or np.abs(target - near).max() > LARGEST_JUMP
            or not guide.straight(position, target).verified
        ):
            return None
        velocity, interval = np.zeros(JOINTS), min(max(interval, INTERVALS[0]), INTERVALS[1])
        if last and np.abs(target - last.end).max() > 1e-5:
            # No arm could follow a change beyond its acceleration limit, so that much of it is a jump and no velocity.
            change = ((target - last.end) / interval - last.velocity) * interval / (interval + VELOCITY_FILTER_TIME)
            velocity = last.velocity + change / max(
                1.0, np.abs(change / guide.space.arm.spec.acceleration).max() / interval
            )
        self._last = Pursuit(target, velocity, now, now + OVERDUE * interval + guide.space.arm.settings.period)
        return self._last
