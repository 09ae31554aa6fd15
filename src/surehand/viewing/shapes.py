"""What a drawing is made of. Everything is in the base frame, in metres."""

from dataclasses import dataclass, field

import numpy as np

from surehand.messages import Array
from surehand.scene.obstacles import Mesh, Obstacle

Colour = tuple[float, float, float, float]  # red, green, blue and opacity, from 0 to 1


@dataclass(frozen=True)
class Solid:
    obstacle: Obstacle
    colour: Colour


@dataclass(frozen=True)
class Line:
    points: Array  # (n ≥ 2, 3)
    width: float
    colour: Colour


@dataclass(frozen=True)
class Ball:
    centre: Array
    radius: float
    colour: Colour


@dataclass(frozen=True)
class Boxes:
    centres: Array  # (n, 3)
    size: Array  # (3,), of each
    colour: Colour


@dataclass(frozen=True)
class Label:
    position: Array
    text: str
    colour: Colour


Shape = Solid | Line | Ball | Boxes | Label


@dataclass(frozen=True)
class Drawing:
    position: Array  # (7,), of the joints
    fingers: float  # m between them
    layers: dict[str, list[Shape]] = field(default_factory=dict)

    @property
    def shapes(self) -> list[Shape]:
        return [shape for layer in self.layers.values() for shape in layer]


def spaced(rows: Array, spacing: float, most: int) -> Array:
    """Rows at even steps along a path, ends included. The first three columns are the position."""
    along = np.r_[0, np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1).cumsum()]
    steps = np.linspace(0, along[-1], min(2 + int(along[-1] / spacing), most))
    return np.column_stack([np.interp(steps, along, column) for column in rows.T])


def triangle_corners(mesh: Mesh) -> Array:
    """(6 × triangles, 3): a mesh's triangles, each wound both ways, since it may be open and seen from either side."""
    triangles = np.array(mesh.triangles)
    return np.array(mesh.vertices)[np.vstack([triangles, triangles[:, ::-1]]).ravel()]


def strokes(drawing: Drawing) -> list[Line]:
    """The lines, balls and boxes as lines alone, for a screen that has nothing translucent."""
    angles = np.linspace(0, 2 * np.pi, 25)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    lines = []
    for shape in drawing.shapes:
        if isinstance(shape, Line):
            lines.append(shape)
        elif isinstance(shape, Ball):
            rings = [shape.centre + shape.radius * np.roll(ring, turn, axis=1) for turn in range(3)]
            lines += [Line(points, 0.002, shape.colour) for points in rings]
        elif isinstance(shape, Boxes):
            lines += [Line(each + np.outer([-0.5, 0.5], shape.size), 0.004, shape.colour) for each in shape.centres]
    return lines
