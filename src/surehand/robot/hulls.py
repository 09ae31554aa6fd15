"""The arm's collision shapes as convex pieces."""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache

import coal
import numpy as np
import pinocchio as pin

from surehand.kernels import shapes
from surehand.messages import HAND_OPEN, JOINTS, Array
from surehand.robot.arm import Arm
from surehand.robot.description import urdf
from surehand.scene.layout import half_size
from surehand.scene.obstacles import Obstacle
from surehand.scene.world import placement

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
TOOL, HELD = "tool", "the held object"
FOREARM = 5
FACETS = 16  # around a held cylinder or sphere


@dataclass(frozen=True)
class Piece:
    name: str
    link: int  # 0 for the base; the hand and all on it belong to 7
    vertices: Array  # (n, 3) in the link's frame, m. The piece is their convex hull.


class Body:
    """The pieces from the base outwards, packed as `kernels.clearance.Space` wants them."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        ends = np.cumsum([len(piece.vertices) for piece in pieces])
        self.vertices = np.vstack([piece.vertices for piece in pieces])
        self.spans = np.column_stack([[piece.link for piece in pieces], np.r_[0, ends[:-1]], ends])
        self.balls = np.array([ball_around(piece.vertices) for piece in pieces])
        self.pairs = np.array(
            [(a, b) for b, outer in enumerate(pieces) for a in range(b) if _can_meet(pieces[a], outer)]
        )
        self.at_the_wrist = self.spans[self.pairs[:, 0], 0] == FOREARM


@lru_cache(maxsize=16)
def body(arm: Arm, fingers: tuple[float, float], held: Obstacle | None) -> Body:
    """With the fingers anywhere between two widths, m, and an object in the hand."""
    pieces = []
    for piece in _empty_handed(arm):
        if piece.name.endswith("finger"):
            outwards = arm.hand_tcp.rotation[:, 1] * (1 if "left" in piece.name else -1)
            copies = [piece.vertices + outwards * (width - HAND_OPEN) / 2 for width in set(fingers)]
            piece = replace(piece, vertices=np.vstack(copies))
        pieces.append(piece)
    if held:
        pieces.append(Piece(HELD, JOINTS, _moved(arm.hand_tcp * placement(held), _enclosing_vertices(held))))
    return Body(pieces)


def collision_model(arm: Arm) -> pin.GeometryModel:
    """Pinocchio's collision geometry for `arm.model`: the URDF's meshes and boxes."""
    geometry = pin.buildGeomFromUrdfString(arm.full_model, urdf(arm.name, visuals=False), pin.COLLISION)
    return pin.buildReducedModel(arm.full_model, geometry, *arm.finger_lock)[1]


@lru_cache(maxsize=4)
def _empty_handed(arm: Arm) -> list[Piece]:
    pieces = []
    for item in collision_model(arm).geometryObjects:
        if isinstance(item.geometry, coal.Box):
            vertices = CORNERS * item.geometry.halfSide
        else:
            mesh = item.geometry.clone()
            mesh.buildConvexHull(False, None)
            vertices = mesh.convex.points()
        pieces.append(Piece(item.name.rpartition("_")[0], item.parentJoint, _moved(item.placement, vertices)))
    tool = arm.settings.tool
    if any(tool.offset):
        ends = np.vstack([CORNERS * tool.radius, CORNERS * [tool.radius, tool.radius, 0] + tool.offset])
        pieces.append(Piece(TOOL, JOINTS, _moved(arm.hand_tcp, ends)))
    return sorted(pieces, key=lambda piece: piece.link)


def _enclosing_vertices(obstacle: Obstacle) -> Array:
    kind, half = half_size(obstacle)
    if kind == shapes.BOX:
        return CORNERS * half
    angles = np.arange(FACETS) * 2 * np.pi / FACETS
    polygon = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / FACETS)
    profile = [(1.0, -1.0), (1.0, 1.0)]
    if kind == shapes.SPHERE:  # half of the same polygon, turned so that it has a flat top and bottom
        profile = [(np.cos(a), np.sin(a)) / np.cos(np.pi / FACETS) for a in angles + np.pi / FACETS if np.cos(a) > 0]
    return np.vstack([np.column_stack([radius * polygon, np.full(FACETS, z)]) for radius, z in profile]) * half


def _moved(pose: pin.SE3, points: Array) -> Array:
    return points @ pose.rotation.T + pose.translation


def _can_meet(inner: Piece, outer: Piece) -> bool:
    """Whether two pieces can touch inside the joint limits. Neighbours always do, and do not count."""
    if outer.name in (TOOL, HELD):
        return inner.link <= FOREARM
    return (inner.link <= 2 and outer.link >= FOREARM) or (inner.link == FOREARM and outer.link == JOINTS)


def ball_around(points: Array, radii: Array | float = 0.0) -> Array:
    """The centre and radius of a ball around (n, 3) points or spheres."""
    centre = 0.5 * (points.min(axis=0) + points.max(axis=0))
    return np.append(centre, np.max(np.linalg.norm(points - centre, axis=1) + radii))
