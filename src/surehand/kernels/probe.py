"""Which obstacle lies at each of many points."""

from typing import Any

import numpy as np

from surehand.kernels.compile import kernel
from surehand.kernels.frames import vector_at
from surehand.kernels.shapes import point_distance
from surehand.kernels.tree import BRANCH, within
from surehand.messages import Array


@kernel
def obstacles_at(obstacles: Array, nodes: Array, links: Any, counted: Any, points: Array, reach: float) -> Any:
    """For each of (n, 3) points, the index of a `counted` obstacle within reach, m, or -1."""
    found = np.full(len(points), -1)
    for index in range(len(points)):
        point, node = vector_at(points, index), 0
        while node < len(nodes) and found[index] < 0:
            obstacle, near = links[node, 1], within(nodes, node, point, reach)
            node += 1 if near else links[node, 0]
            if near and obstacle != BRANCH and counted[obstacle] and point_distance(obstacles, obstacle, point) < reach:
                found[index] = obstacle
    return found
