"""Vectors and rigid frames as tuples, which live in registers. They hold lanes or floats alike."""

from typing import Any

from surehand.kernels.compile import inline
from surehand.kernels.lanes import Real, like, sincos, sqrt

type Vector = tuple[Real, Real, Real]
type Frame = tuple[Vector, Vector, Vector, Vector]  # the x, y and z axes, and the origin


@inline
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scaled(a: Vector, factor: Real) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Vector, b: Vector) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def length(a: Vector) -> Real:
    return sqrt(dot(a, a))


@inline
def rotate(frame: Frame, a: Vector) -> Vector:
    return plus(plus(scaled(frame[0], a[0]), scaled(frame[1], a[1])), scaled(frame[2], a[2]))


@inline
def unrotate(frame: Frame, a: Vector) -> Vector:
    return dot(frame[0], a), dot(frame[1], a), dot(frame[2], a)


@inline
def place(frame: Frame, point: Vector) -> Vector:
    """A point of the frame, in the frame's parent."""
    return plus(frame[3], rotate(frame, point))


@inline
def vector_at(rows: Any, row: int) -> Vector:
    return rows[row, 0], rows[row, 1], rows[row, 2]


@inline
def put_vector(rows: Any, row: int, a: Vector) -> None:
    rows[row, 0], rows[row, 1], rows[row, 2] = a


@inline
def _column(matrices: Any, index: int, column: int) -> Vector:
    return matrices[index, 0, column], matrices[index, 1, column], matrices[index, 2, column]


@inline
def frame_at(matrices: Any, index: int) -> Frame:
    """The frame in the top three rows of a homogeneous matrix."""
    return (
        _column(matrices, index, 0),
        _column(matrices, index, 1),
        _column(matrices, index, 2),
        _column(matrices, index, 3),
    )


@inline
def identity(model: Real) -> Frame:
    one, zero = like(model, 1.0), like(model, 0.0)
    return (one, zero, zero), (zero, one, zero), (zero, zero, one), (zero, zero, zero)


@inline
def compose(a: Frame, b: Frame) -> Frame:
    return rotate(a, b[0]), rotate(a, b[1]), rotate(a, b[2]), place(a, b[3])


@inline
def next_link(parent: Frame, chain: Any, joint: int, angle: Real) -> Frame:
    """The frame of the link that a joint (counted from 0) moves."""
    x, y, z, origin = compose(parent, frame_at(chain, joint))
    sine, cosine = sincos(angle)
    return plus(scaled(x, cosine), scaled(y, sine)), minus(scaled(y, cosine), scaled(x, sine)), z, origin
