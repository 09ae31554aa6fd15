"""The simulator's tracker: poses of the tracked objects that are noisy, late and sometimes missing."""

from collections import deque
from collections.abc import Mapping

import numpy as np
import pinocchio as pin

from surehand.messages import Array
from surehand.settings import Settings

ANGLE_NOISE = 10.0  # rad for each m of position noise


class BulletTracker:
    def __init__(self, settings: Settings) -> None:
        self._sim = settings.sim
        self._random = np.random.default_rng([settings.seed, 1])
        self._due = 0.0
        self._under_way: deque[tuple[str, Array, float]] = deque(maxlen=1024)

    def is_due(self, time: float) -> bool:
        return bool(self._sim.tracker_rate) and time >= self._due

    def look(self, time: float, poses: Mapping[str, Array]) -> None:
        """Take a picture of true (7,) poses at a time, s."""
        sim, random = self._sim, self._random
        self._due = max(self._due + 1 / sim.tracker_rate, time)
        for name, pose in poses.items():
            if random.random() >= sim.tracker_loss:
                shift, turn = sim.tracker_noise * random.standard_normal((2, 3))
                seen = pin.XYZQUATToSE3(pose) * pin.SE3(pin.exp3(ANGLE_NOISE * turn), shift)
                self._under_way.append((name, pin.SE3ToXYZQUAT(seen), time))

    def arrivals(self, time: float) -> list[tuple[str, Array, float]]:
        """What has come out of the tracker by a time: each name, (7,) pose and age, s."""
        arrived = []
        while self._under_way and self._under_way[0][2] + self._sim.tracker_delay <= time + 1e-9:
            name, pose, taken = self._under_way.popleft()
            arrived.append((name, pose, time - taken))
        return arrived
