"""A world's obstacles, packed for the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.kernels import shapes
from surehand.kernels.tree import BRANCH, build_tree
from surehand.messages import Array
from surehand.scene.obstacles import Obstacle
from surehand.scene.world import Poses, World, placement, seen
from surehand.settings import Workspace

EVERYWHERE = np.repeat([-1e9, 1e9], 3)
CLOUD = "the point cloud"


@dataclass(frozen=True, eq=False)
class Shapes:
    """Packed rows (see kernels/shapes.py), and a tree over them."""

    rows: Array  # (n, 4, 4)
    owners: Any  # (n,) what to call each row
    allowed: Any  # (n,) whether the hand may touch it
    nodes: Array
    links: Any

    @classmethod
    def of(cls, rows: Array, owners: Any, allowed: Any = False) -> "Shapes":
        sides = np.where(rows[:, 3, 3:] == shapes.TRIANGLE, [1, 1, 0], 1) * rows[:, 3, :3]
        extent = np.einsum("nij,nj->ni", np.abs(rows[:, :3, :3]), sides)
        boxes = np.hstack([rows[:, :3, 3] - extent, rows[:, :3, 3] + extent])
        boxes[rows[:, 3, 3] >= shapes.FLOOR] = EVERYWHERE
        owners, allowed = np.broadcast_to(np.array(owners, object), len(rows)), np.full(len(rows), allowed, bool)
        return cls(rows, owners, allowed, *build_tree(boxes))

    def __add__(self, other: "Shapes") -> "Shapes":
        if not len(other.rows):
            return self
        links = other.links + np.where(other.links[:, 1:] == BRANCH, 0, [0, len(self.rows)])
        ours = self.rows, self.owners, self.allowed, self.nodes, self.links
        theirs = other.rows, other.owners, other.allowed, other.nodes, links
        return Shapes(*(np.concatenate(pair) for pair in zip(ours, theirs, strict=True)))


def _rows(kind: int, rotation: Any, position: Any, half: Any) -> Array:
    position = np.reshape(position, (-1, 3))
    rows = np.empty((len(position), 4, 4))
    rows[:, :3, :3], rows[:, :3, 3], rows[:, 3, :3], rows[:, 3, 3] = rotation, position, half, kind
    return rows


def half_size(obstacle: Obstacle) -> tuple[int, tuple[float, ...]]:
    """The kind and half extents of a box, a cylinder or a sphere."""
    if cylinder := obstacle.cylinder:
        return shapes.CYLINDER, (cylinder.radius, cylinder.radius, cylinder.height / 2)
    if obstacle.sphere:
        return shapes.SPHERE, (obstacle.sphere.radius,) * 3
    assert obstacle.box
    return shapes.BOX, tuple(size / 2 for size in obstacle.box.size)


def pack_obstacle(obstacle: Obstacle) -> Array:
    """(n, 4, 4): one row, or one for each triangle of a mesh."""
    pose = placement(obstacle)
    if obstacle.mesh:
        vertices = np.array(obstacle.mesh.vertices) @ pose.rotation.T + pose.translation
        return _pack_triangles(vertices[np.array(obstacle.mesh.triangles)])
    kind, half = half_size(obstacle)
    return _rows(kind, pose.rotation, pose.translation, half)


def _pack_triangles(corners: Array) -> Array:
    """From (n, 3, 3) corners. Each frame's x runs along the longest edge, so the third corner lies above it."""
    edges = np.linalg.norm(np.roll(corners, -1, axis=1) - corners, axis=2)
    order = (edges.argmax(axis=1)[:, None] + np.arange(3)) % 3
    a, b, apex = np.take_along_axis(corners, order[..., None], axis=1).transpose(1, 0, 2)
    axes, sizes = np.linalg.qr(np.stack([b - a, apex - a], axis=2), mode="complete")  # sound for a sliver too
    signs = np.where(sizes[:, [0, 1], [0, 1]] < 0, -1.0, 1.0)
    axes[:, :, :2] *= signs[:, None]
    width, height = np.abs(sizes[:, 0, 0]), np.abs(sizes[:, 1, 1])
    centre = 0.5 * (a + b + axes[:, :, 1] * height[:, None])
    half = np.column_stack([width / 2 + 1e-9, height / 2 + 1e-9, signs[:, 0] * sizes[:, 0, 1] - width / 2])
    return _rows(shapes.TRIANGLE, axes, centre, half)


def cloud_shapes(boxes: Array) -> Shapes:
    """From (n, 6) lowest and highest corners."""
    low, high = boxes[:, :3], boxes[:, 3:]
    return Shapes.of(_rows(shapes.BOX, np.eye(3), 0.5 * (low + high), 0.5 * (high - low)), CLOUD)


class Layout:
    """What stands still is packed once. What moves is packed for a stretch of time, and what is tracked for a pose."""

    def __init__(self, world: World, workspace: Workspace) -> None:
        self.world = world
        packed = [(each, label_of(each, index), pack_obstacle(each)) for index, each in enumerate(world.scene)]
        still = [entry for entry in packed if not (any(entry[0].velocity) or entry[0].tracked)]
        counts = [len(rows) for _, _, rows in still]
        self.still = Shapes.of(
            np.concatenate([np.empty((0, 4, 4)), *(rows for _, _, rows in still)]),
            np.repeat(np.array([label for _, label, _ in still], object), counts),
            np.repeat([each.name in world.allowed for each, _, _ in still], counts),
        ) + _walls(world, workspace)
        self.tracked = [each for each in world.scene if each.tracked]
        self._movers = [
            (each, label, _along(rows, each.velocity)) for each, label, rows in packed if any(each.velocity)
        ]

    @property
    def has_movers(self) -> bool:
        return bool(self._movers)

    def at_poses(self, poses: Poses, touchable: str | None) -> Shapes:
        """The tracked objects. Unless `touchable` is None, the hand may touch none but the one of that name."""
        rows = np.concatenate([pack_obstacle(seen(each, poses)) for each in self.tracked])
        allowed = [each.name in self.world.allowed and touchable in (None, each.name) for each in self.tracked]
        return Shapes.of(rows, [label_of(each) for each in self.tracked], allowed)

    def swept(self, time: float, horizon: float, padding: float) -> Shapes:
        """For each moving obstacle, a box around all that it passes through from `time` for `horizon` s."""
        rows = np.array([row for _, _, row in self._movers])
        velocity = np.array([each.velocity for each, _, _ in self._movers])
        rows[:, :3, 3] += velocity * (time - self.world.time + horizon / 2)
        rows[:, 3, :3] += padding
        rows[:, 3, 0] += np.linalg.norm(velocity, axis=1) * horizon / 2
        allowed = [each.name in self.world.allowed for each, _, _ in self._movers]
        return Shapes.of(rows, [f"the path of {label}" for _, label, _ in self._movers], allowed)


def label_of(obstacle: Obstacle, index: int = 0) -> str:
    return f"obstacle {obstacle.name!r}" if obstacle.name else f"scene[{index}]"


def _along(rows: Array, direction: tuple[float, ...]) -> Array:
    """One packed box around some rows, with its x along a direction."""
    axes = np.linalg.qr(np.reshape(direction, (3, 1)), mode="complete")[0]
    cosines, half, kinds = np.abs(axes.T @ rows[:, :3, :3]), rows[:, 3, None, :3], rows[:, 3, 3, None]
    round_part = np.hypot(cosines[..., 0], cosines[..., 1]) * half[..., 0]
    extent = np.select(
        [kinds == shapes.SPHERE, kinds == shapes.CYLINDER, kinds == shapes.TRIANGLE],
        [half[..., 0], round_part + cosines[..., 2] * half[..., 2], (cosines * half)[..., :2].sum(axis=2)],
        (cosines * half).sum(axis=2),
    )
    centres = rows[:, :3, 3] @ axes
    low, high = (centres - extent).min(axis=0), (centres + extent).max(axis=0)
    return _rows(shapes.BOX, axes, axes @ (0.5 * (low + high)), 0.5 * (high - low))[0]


def _walls(world: World, workspace: Workspace) -> Shapes:
    walls = {"the floor": _rows(shapes.FLOOR, np.eye(3), np.zeros(3), 0)} if world.floor else {}
    for axis, letter in enumerate("xyz"):
        for side, corner, inwards in (("lower", workspace.lower, 1), ("upper", workspace.upper, -1)):
            rotation = inwards * np.roll(np.eye(3), axis + 1, axis=0)
            walls[f"the workspace's {side} {letter}"] = _rows(shapes.FENCE, rotation, corner, 0)
    return Shapes.of(np.concatenate(list(walls.values())), list(walls))
