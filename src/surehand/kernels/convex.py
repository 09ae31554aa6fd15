"""Distances between convex shapes, by GJK.

Every value returned is the gap across a plane that was really found, so rounding can only make it too small.
A shape is a tuple of its kind, frame, half extents and, for a hull, its first and last vertex.
"""

import math

import numpy as np
from numba import int64, uint64

from surehand.kernels.compile import inline, lean, scratch
from surehand.kernels.frames import (
    Frame,
    Vector,
    cross,
    dot,
    length,
    minus,
    place,
    plus,
    put_vector,
    scaled,
    unrotate,
    vector_at,
)
from surehand.kernels.shapes import BOX, CYLINDER, FLOOR, HULL, TRIANGLE
from surehand.messages import Array

type Shape = tuple[int, Frame, Vector, int, int]

TOLERANCE = 1e-6  # m
MAX_STEPS = 48


@inline
def _furthest(vertices: Array, shape: Shape, direction: Vector) -> Vector:
    kind, frame, half, first, last = shape
    x, y, z = local = unrotate(frame, direction)
    if kind == HULL:
        best, reach = first, -math.inf
        for index in range(uint64(first), uint64(last)):
            along = dot(vector_at(vertices, index), local)
            if along > reach:
                best, reach = int64(index), along
        return place(frame, vector_at(vertices, best))
    if kind == BOX:
        return place(frame, (math.copysign(half[0], x), math.copysign(half[1], y), math.copysign(half[2], z)))
    if kind == TRIANGLE:
        base, apex = (math.copysign(half[0], x), -half[1], 0.0), (half[2], half[1], 0.0)
        return place(frame, base if dot(base, local) > dot(apex, local) else apex)
    if kind == CYLINDER:
        rim = half[0] / max(math.sqrt(x * x + y * y), 1e-100)
        return place(frame, (x * rim, y * rim, math.copysign(half[2], z)))
    return place(frame, scaled(local, half[0] / length(local)))


@lean
def _support(vertices: Array, a: Shape, b: Shape, normal: Vector) -> Vector:
    """The point of a − b that is lowest along a normal."""
    return minus(_furthest(vertices, a, scaled(normal, -1.0)), _furthest(vertices, b, normal))


@inline
def _encloses_origin(simplex: Array, newest: Vector) -> bool:
    a, b, c = vector_at(simplex, 0), vector_at(simplex, 1), vector_at(simplex, 2)
    volumes = dot(cross(b, c), newest), dot(cross(c, a), newest), dot(cross(a, b), newest), -dot(cross(a, b), c)
    return min(volumes) > 0 or max(volumes) < 0


@inline
def _shrink(simplex: Array, count: int, newest: Vector) -> tuple[Vector, int]:
    """Add a point, and keep only the face nearest the origin. Returns its nearest point and its size."""
    nearest, first, second = newest, -1, -1
    for i in range(count):
        u = minus(vector_at(simplex, i), newest)
        uu, un = dot(u, u), -dot(u, newest)
        if 0 < un < uu:
            point = plus(newest, scaled(u, un / uu))
            if dot(point, point) < dot(nearest, nearest):
                nearest, first, second = point, i, -1
        for j in range(i + 1, count):
            v = minus(vector_at(simplex, j), newest)
            normal = cross(u, v)
            area = dot(normal, normal)
            s, t = dot(cross(v, newest), normal), dot(cross(newest, u), normal)
            if s > 0 and t > 0 and s + t < area:
                point = scaled(normal, dot(normal, newest) / area)
                if dot(point, point) < dot(nearest, nearest):
                    nearest, first, second = point, i, j
    count = 0
    for kept in (first, second):
        if kept >= 0:
            put_vector(simplex, count, vector_at(simplex, kept))
            count += 1
    put_vector(simplex, count, newest)
    return nearest, count + 1


@lean
def _overlap(vertices: Array, a: Shape, b: Shape, apart: Vector) -> float:
    """Minus a push that would part two overlapping shapes: the least along b's axes and along `apart`."""
    gap = dot(apart, _support(vertices, a, b, apart)) / length(apart)
    for axis in range(3):
        for sign in (-1.0, 1.0):
            normal = scaled(b[1][axis], sign)
            gap = max(gap, dot(normal, _support(vertices, a, b, normal)))
    return gap


@lean
def distance(vertices: Array, a: Shape, b: Shape, apart: Vector, enough: float) -> float:
    """The distance between two shapes, m, or any lower bound of it once one above `enough` is found.

    `apart` is a guess at the direction from b to a. The result is negative where they overlap.
    """
    if FLOOR <= b[0] < HULL:
        return dot(b[1][2], minus(_furthest(vertices, a, scaled(b[1][2], -1.0)), b[1][3]))
    simplex, count = scratch((4, 3), np.float64), 0
    apart = apart if dot(apart, apart) > 1e-18 else (0.0, 0.0, 1.0)
    nearest, gap = apart, -math.inf
    for step in range(MAX_STEPS):
        newest, upper = _support(vertices, a, b, nearest), length(nearest)
        gap = max(gap, dot(nearest, newest) / upper)
        if gap > max(enough, 0.0) or (step > 0 and upper - gap < TOLERANCE):
            break
        if count == 3 and _encloses_origin(simplex, newest):
            break
        nearest, count = _shrink(simplex, count, newest)
        if dot(nearest, nearest) < 1e-20:
            break
    return gap if gap > 0 else _overlap(vertices, a, b, apart)
