"""The spheres that the costs use, sized each tick to the room that there is."""

import numpy as np

from surehand.kernels.lanes import WIDTH, Floats, padded
from surehand.kernels.spheres import FOREARM_LINK, MAX_OBSTACLES, Spheres, nearest_gaps
from surehand.messages import Array
from surehand.robot.hulls import ball_around
from surehand.robot.spheres import fit_spheres
from surehand.safety.space import FreeSpace

FAR = 0.6  # m
LEEWAY = 0.003  # m by which a plan may come closer than a trusted configuration


class SphereModel:
    """Spheres inside the hulls, grown by the wanted clearance.

    Grown spheres would bar a gap that the real shapes fit through. So each shrinks, down to its inscribed
    size, until configurations that are known to be clear cost nothing.
    """

    def __init__(self, space: FreeSpace) -> None:
        self.body = space.body
        by_link = [
            np.vstack([ball_around(each[:, :3], each[:, 3]), each]) for each in fit_spheres(space.pieces).values()
        ]
        rows, starts = np.vstack(by_link).astype(np.float32), np.cumsum([0, *map(len, by_link)])
        radii = rows[:, 3].copy()
        self.inscribed = Spheres(space.packed.chain.astype(np.float32), rows[:, :3].copy(), starts, radii, radii)
        self._growth = np.full((2, len(rows)), space.arm.settings.planner.clearance, np.float32)
        self._growth[1, : starts[FOREARM_LINK]] = 0

    def fitted(self, obstacles: Floats, trusted: Array) -> tuple[Spheres, Floats]:
        """The spheres for (n, 7) trusted configurations, and the obstacles nearest to those. The gate sees all."""
        inscribed = self.inscribed
        lanes = np.ascontiguousarray(np.resize(trusted, (padded(len(trusted)), trusted.shape[1])).T, np.float32)
        sphere_gaps = np.full((2, len(inscribed.radii), WIDTH), np.inf, np.float32)
        obstacle_gaps = np.full((len(obstacles), WIDTH), np.inf, np.float32)
        nearest_gaps(inscribed, obstacles, lanes, sphere_gaps, obstacle_gaps)
        growth = np.minimum(np.maximum(sphere_gaps.min(axis=2) - LEEWAY - inscribed.radii, 0), self._growth)
        balls = inscribed.starts[:-1]
        growth[:, balls] = self._growth[:, balls]
        radii, self_radii = inscribed.radii + growth
        gaps = obstacle_gaps.min(axis=1)
        nearest = np.argsort(gaps)[: min(MAX_OBSTACLES, np.count_nonzero(gaps < FAR))]
        return inscribed._replace(radii=radii, self_radii=self_radii), obstacles[nearest]
