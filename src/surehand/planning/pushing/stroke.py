"""One stroke: the hand slides level over the surface, as the tactics steer it."""

import math
from collections import deque

import numpy as np
import pinocchio as pin

from surehand.messages import Array, ObjectState
from surehand.models.pushed import STRIDE, ObjectModel, Placing
from surehand.planning.pushing.ground import Ground
from surehand.planning.pushing.subject import Subject, is_upright, placing_of
from surehand.planning.pushing.tactics import Tactics
from surehand.settings import Settings

STEERING_PERIOD = 0.1  # s between searches
ACCELERATION, HOLDING_GAIN = 1.0, 6.0  # m/s², and 1/s for the hand's height and orientation
BLIND_TRAVEL = 0.035  # m that the hand may go on from where the object was last seen
SLIPPED, SUNK = 0.015, 0.008  # m of the TCP beyond its standoff, and inside the outline, that end a stroke
STALL_TIME, STALL_DISTANCE = 1.0, 0.002  # s and m


class Stroke:
    def __init__(
        self,
        settings: Settings,
        subject: Subject,
        tactics: Tactics,
        model: ObjectModel | None,
        tcp: Array,
        speed_scale: float,
    ) -> None:
        """The hand is at rest beside the object, at a (3, 4) pose."""
        self.trouble = ""  # why it ended before the tactics meant it to
        self._settings, self._subject, self._tactics, self._model = settings, subject, tactics, model
        facing = tcp[:2, 0] / np.linalg.norm(tcp[:2, 0])
        self._rotation = np.array([[facing[0], facing[1], 0], [facing[1], -facing[0], 0], [0, 0, -1]])
        self._trail: deque[tuple[float, complex]] = deque(maxlen=settings.ticks(settings.tracker.timeout) + 2)
        self._speed_scale, self._wanted, self._velocity = speed_scale, 0j, 0j
        self._ticks, self._jumps = 0, -1
        self._mark = complex(*tcp[:2, 3]), 0  # where and when the hand last made headway
        tactics.begin()

    def twist(self, time: float, tcp: Array, seen: ObjectState, ground: Ground, deadline: float) -> Array | None:
        """The TCP's (6,) velocity for the next tick, or None once the stroke is over. `time` is the arm's, s."""
        period, now = self._settings.period, placing_of(seen.pose, tcp)
        self._trail.append((time, now.hand))
        times, hands = zip(*self._trail, strict=True)
        then = now._replace(hand=np.interp(seen.time, times, hands))
        self.trouble = self._trouble(then, now, seen)
        if self.trouble:
            return None
        if self._ticks % self._settings.ticks(STEERING_PERIOD) == 0:
            believed = self._carried(then, now.hand + 2 * period * self._velocity)
            self._wanted = self._speed_scale * self._tactics.velocity(believed, ground, deadline)
        if not self._wanted:
            return None
        self._ticks += 1
        unseen = max(BLIND_TRAVEL - abs(now.hand - then.hand), 0)
        change = self._wanted * min(1, unseen / STEERING_PERIOD / abs(self._wanted)) - self._velocity
        self._velocity += change * min(1, ACCELERATION * period / max(abs(change), 1e-9))
        errors = np.r_[self._subject.height - tcp[2, 3], pin.log3(self._rotation @ tcp[:, :3].T)]
        return np.r_[self._velocity.real, self._velocity.imag, HOLDING_GAIN * errors]

    def _trouble(self, then: Placing, now: Placing, seen: ObjectState) -> str:
        name, gap = repr(seen.name), self._subject.outline.nearest(then)[0]
        jumped, self._jumps = self._jumps not in (-1, seen.jumps), seen.jumps
        if abs(now.hand - self._mark[0]) > STALL_DISTANCE * self._speed_scale:
            self._mark = now.hand, self._ticks
        if not is_upright(seen.pose):
            return f"{name} tips"
        if jumped:
            return f"{name} turned up somewhere else"
        if gap > self._subject.standoff + SLIPPED:
            return f"the hand lost touch with {name}"
        if gap < -SUNK:
            return f"the tracker shows {name} where the hand is"
        return "the hand is held back" if self._ticks - self._mark[1] > self._settings.ticks(STALL_TIME) else ""

    def _carried(self, placing: Placing, hand: complex) -> Placing:
        """Make up for the tracker's delay: where the model has the object once the hand has come to a point."""
        travel = hand - placing.hand
        if self._model is None:  # at play, all that matters is how the two lie to each other
            return placing._replace(centre=placing.centre + travel, hand=hand)
        if abs(travel) < STRIDE / 6:
            return placing._replace(hand=hand)
        count = math.ceil(abs(travel) / STRIDE)
        for _ in range(count):
            placing = self._model.step(placing, np.array([travel / count]))[0]
        return Placing(*(complex(np.ravel(each)[0]) for each in placing))
