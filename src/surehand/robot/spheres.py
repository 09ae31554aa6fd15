"""A sphere model of the arm, fitted to its hulls, for the planner's costs."""

from functools import lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from surehand.messages import Array
from surehand.robot.hulls import HELD, TOOL, Piece

SPHERE_COUNTS = {"link0": 3, "link1": 3, "link2": 3, "link3": 3, "link4": 3, "link5": 6, "link6": 3, "link7": 2}
SPHERE_COUNTS |= {"hand": 5, "leftfinger": 2, "rightfinger": 2, TOOL: 6, HELD: 4}
GRID = 9
REACH = 0.015  # m beyond a sphere that count as covered


def fit_spheres(pieces: list[Piece]) -> dict[int, Array]:
    """For each link, (n, 4) centres and radii of spheres inside its hulls."""
    by_link: dict[int, list[Array]] = {}
    for link, name in dict.fromkeys((piece.link, piece.name) for piece in pieces):
        vertices = np.vstack([piece.vertices for piece in pieces if piece.name == name])
        middle, count = vertices.mean(axis=0), SPHERE_COUNTS[name.rpartition("_")[2]]
        shape = ((vertices - middle).round(7) + 0.0).tobytes()  # the same wherever a finger is
        by_link.setdefault(link, []).append(_fill(shape, count) + np.append(middle, 0))
    return {link: np.vstack(spheres) for link, spheres in by_link.items()}


@lru_cache(maxsize=64)
def _fill(shape: bytes, count: int) -> Array:
    """Greedily pick the inscribed spheres that come nearest to the most surface."""
    vertices = np.frombuffer(shape).reshape(-1, 3)
    hull = ConvexHull(vertices)
    corners = vertices[hull.simplices]
    surface = corners.mean(axis=1)
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    axes = np.linspace(vertices.min(axis=0), vertices.max(axis=0), GRID + 2)[1:-1].T
    centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    radii = -(centres @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    centres, radii = centres[radii >= 0], radii[radii >= 0]
    gaps = np.linalg.norm(centres[:, None] - surface, axis=2) - radii[:, None]
    chosen, nearest = [], np.full(len(surface), 3 * REACH)
    for _ in range(count):
        chosen.append(best := int(np.argmin(np.minimum(gaps, nearest) ** 2 @ area)))
        nearest = np.minimum(nearest, gaps[best])
    return np.c_[centres[chosen], radii[chosen]]
