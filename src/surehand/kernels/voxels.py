"""From a point cloud to a few axis-aligned boxes, through a dense grid of voxels."""

from typing import Any

import numpy as np

from surehand.kernels.clearance import Space, hull_shape
from surehand.kernels.compile import inline, kernel, lean
from surehand.kernels.convex import distance
from surehand.kernels.frames import Vector, frame_at, length, minus, place, vector_at
from surehand.kernels.kinematics import FRAMES, place_links
from surehand.kernels.shapes import SPHERE, point_distance
from surehand.messages import Array

Grid = Any  # (x, y, z) bytes


@lean
def count_points(points: Any, sensor: Array, corner: Array, size: float, lowest: float, counts: Grid) -> int:
    """Count (n, 3) points, seen from a (1, 3, 4) pose, into the voxels. Returns how many were valid."""
    frame, valid = frame_at(sensor, 0), 0
    for index in range(len(points)):
        raw = np.float64(points[index, 0]), np.float64(points[index, 1]), np.float64(points[index, 2])
        if not 0 < length(raw) < np.inf:  # cameras mark a pixel with no depth by NaN or by zeros
            continue
        valid += 1
        x, y, z = place(frame, raw)
        i, j, k = (x - corner[0]) / size, (y - corner[1]) / size, (z - corner[2]) / size
        if z > lowest and 0 <= i < counts.shape[0] and 0 <= j < counts.shape[1] and 0 <= k < counts.shape[2]:
            counts[int(i), int(j), int(k)] = min(counts[int(i), int(j), int(k)] + 1, 255)
    return valid


@inline
def _near_the_arm(space: Space, frames: Array, point: Vector, reach: float) -> bool:
    ball = SPHERE, ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), point), (0.0, 0.0, 0.0), 0, 0
    for piece in range(len(space.pieces)):
        shape = hull_shape(space, frames, piece)
        apart = minus(place(shape[1], vector_at(space.balls, piece)), point)
        if (
            length(apart) - space.balls[piece, 3] < reach
            and distance(space.vertices, shape, ball, apart, reach) < reach
        ):
            return True
    return False


@kernel
def explained(space: Space, positions: Array, known: Array, centres: Array, reach: float) -> Any:
    """For each of (n, 3) points: 1 if a packed known obstacle is within reach, 2 if the arm is, in any of its
    (m, 7) positions, and otherwise 0."""
    frames, result = np.empty((FRAMES, 3, 4)), np.zeros(len(centres), np.uint8)
    for index in range(len(centres)):
        for obstacle in range(len(known)):
            if point_distance(known, obstacle, vector_at(centres, index)) < reach:
                result[index] = 1
    for position in positions:
        place_links(space.chain, position, frames)
        for index in range(len(centres)):
            if not result[index] and _near_the_arm(space, frames, vector_at(centres, index), reach):
                result[index] = 2
    return result


@inline
def _filled(grid: Grid, i: int, i_end: int, j: int, j_end: int, k: int, k_end: int) -> bool:
    if i_end > grid.shape[0] or j_end > grid.shape[1] or k_end > grid.shape[2]:
        return False
    for a in range(i, i_end):
        for b in range(j, j_end):
            for c in range(k, k_end):
                if not grid[a, b, c]:
                    return False
    return True


@kernel
def merge(grid: Grid, cells: Any) -> Any:
    """Cover the (n, 3) sorted, occupied cells by (m, 6) boxes of first and end indices. Empties the grid."""
    boxes, count = np.empty((len(cells), 6), np.int64), 0
    for cell in range(len(cells)):
        i, j, k = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        if not grid[i, j, k]:
            continue
        i_end, j_end, k_end, growing = i + 1, j + 1, k + 1, True
        while growing:
            before = i_end + j_end + k_end
            i_end += _filled(grid, i_end, i_end + 1, j, j_end, k, k_end)
            j_end += _filled(grid, i, i_end, j_end, j_end + 1, k, k_end)
            k_end += _filled(grid, i, i_end, j, j_end, k_end, k_end + 1)
            growing = i_end + j_end + k_end > before
        grid[i:i_end, j:j_end, k:k_end] = 0
        for column, value in enumerate((i, j, k, i_end, j_end, k_end)):
            boxes[count, column] = value
        count += 1
    return boxes[:count]
