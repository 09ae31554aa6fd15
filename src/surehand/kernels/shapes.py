"""Packed obstacles: an (n, 4, 4) array, each with its pose in three rows, then its half extents and its kind."""

from typing import Any

from surehand.kernels.compile import inline
from surehand.kernels.frames import Vector, frame_at, length, minus, unrotate
from surehand.kernels.lanes import Real, larger, smaller, sqrt

# A floor and a fence fill all of their own z < 0. A fence is a wall of the workspace, and stops the hand only.
# A triangle has two corners at (∓x, −y) of its half extents, and the third at (z, y).
BOX, CYLINDER, SPHERE, TRIANGLE, FLOOR, FENCE = range(6)
HULL = 6  # the kind of the arm's own pieces


@inline
def kind_of(obstacles: Any, index: int) -> int:
    return int(obstacles[index, 3, 3])


@inline
def half_extents(obstacles: Any, index: int) -> Vector:
    return obstacles[index, 3, 0], obstacles[index, 3, 1], obstacles[index, 3, 2]


@inline
def first_link_stopped(kind: int) -> int:
    """The base stands on its support, and link 1 only turns above it."""
    return 7 if kind == FENCE else 2 if kind == FLOOR else 1


@inline
def box_distance(half: Vector, point: Vector) -> Real:
    """The signed distance from a box's surface, m, of a point in its own frame."""
    a, b, c = abs(point[0]) - half[0], abs(point[1]) - half[1], abs(point[2]) - half[2]
    return length((larger(0.0, a), larger(0.0, b), larger(0.0, c))) + smaller(0.0, larger(larger(a, b), c))


@inline
def point_distance(obstacles: Any, index: int, point: Vector) -> Real:
    """The signed distance from an obstacle's surface, m. Beyond a triangle's corners it is a lower bound."""
    frame, half, kind = frame_at(obstacles, index), half_extents(obstacles, index), kind_of(obstacles, index)
    offset = minus(point, frame[3])
    if kind == SPHERE:
        return length(offset) - half[0]
    x, y, z = unrotate(frame, offset)
    if kind >= FLOOR:
        return z
    if kind == TRIANGLE:
        rise, left, right = half[1] + half[1], half[2] + half[0], half[0] - half[2]
        beyond_left = (left * (y + half[1]) - rise * (x + half[0])) / sqrt(rise * rise + left * left)
        beyond_right = (right * (y + half[1]) + rise * (x - half[0])) / sqrt(rise * rise + right * right)
        beyond = larger(larger(beyond_left, beyond_right), larger(abs(y) - half[1], abs(x) - half[0]))
        return length((larger(0.0, beyond), 0.0, z))
    if kind == CYLINDER:
        a, c = sqrt(x * x + y * y) - half[0], abs(z) - half[2]
        return length((larger(0.0, a), 0.0, larger(0.0, c))) + smaller(0.0, larger(a, c))
    return box_distance(half, (x, y, z))
