"""The arm's collision shapes as convex pieces."""

import itertools
from dataclasses import dataclass

import coal
import numpy as np
import pinocchio as pin

from surehand.messages import JOINTS, Array
from surehand.robot.arm import Arm
from surehand.robot.description import urdf

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
TOOL = "tool"


@dataclass(frozen=True)
class Piece:
    name: str
    link: int  # 0 for the base; the hand and all on it belong to 7
    vertices: Array  # (n, 3) in the link's frame, m. The piece is their convex hull.


def collision_model(arm: Arm) -> pin.GeometryModel:
    """Pinocchio's collision geometry for `arm.model`: the URDF's meshes and boxes."""
    geometry = pin.buildGeomFromUrdfString(arm.full_model, urdf(arm.name, visuals=False), pin.COLLISION)
    return pin.buildReducedModel(arm.full_model, geometry, *arm.finger_lock)[1]


def convex_pieces(arm: Arm) -> list[Piece]:
    """The hull of each collision shape, and of the tool, from the base outwards."""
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
        ends = np.vstack([CORNERS * tool.radius, CORNERS * tool.radius + tool.offset])
        pieces.append(Piece(TOOL, JOINTS, _moved(arm.hand_tcp, ends)))
    return sorted(pieces, key=lambda piece: piece.link)


def _moved(placement: pin.SE3, points: Array) -> Array:
    return points @ placement.rotation.T + placement.translation


def can_meet(inner: Piece, outer: Piece) -> bool:
    """Whether two pieces can touch inside the joint limits. Neighbours always do, and do not count."""
    if outer.name == TOOL:
        return inner.link <= 5
    return (inner.link <= 2 and outer.link >= 5) or (inner.link == 5 and outer.link == JOINTS)
