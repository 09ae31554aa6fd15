"""A PyBullet world with no physics, that only shows the arm and the solids of a drawing."""

from typing import Any

import pybullet as bullet

from surehand.drivers.bullet_model import load_arm
from surehand.robot.arm import Arm
from surehand.viewing.shapes import Drawing, Solid, triangle_corners

CAMERA_TARGET, CAMERA_DISTANCE, CAMERA_YAW, CAMERA_PITCH = (0.3, 0.0, 0.42), 1.65, 55.0, -22.0  # m and degrees
ARM_COLOUR, HAND_COLOUR, FLOOR_COLOUR = (0.95, 0.95, 0.95, 1), (0.75, 0.75, 0.78, 1), (0.2, 0.22, 0.26, 1)
BACKGROUND = (0.12, 0.13, 0.16)
OUT_OF_SIGHT = (0, 0, -1000)


class Studio:
    def __init__(self, arm: Arm, client: int) -> None:
        self._client = client
        self._solids: dict[Any, list[int]] = {}  # PyBullet cannot free a shape, so bodies are kept and used again
        self._shown: list[Solid] = []
        # Its collision meshes are what the gate checks, and draw many times faster than the visual ones.
        self._arm, numbers = load_arm(arm, client)
        self._joints = [numbers[name] for name in arm.joint_names + arm.finger_names]
        for link in (-1, *numbers.values()):
            colour = HAND_COLOUR if link > self._joints[6] else ARM_COLOUR
            bullet.changeVisualShape(self._arm, link, rgbaColor=colour, physicsClientId=client)
        plate = bullet.createVisualShape(
            bullet.GEOM_BOX, halfExtents=(1, 1, 0.001), rgbaColor=FLOOR_COLOUR, physicsClientId=client
        )
        bullet.createMultiBody(0, -1, plate, (0, 0, -0.002), physicsClientId=client)

    def show(self, drawing: Drawing) -> None:
        for joint, value in zip(self._joints, [*drawing.position, *[drawing.fingers / 2] * 2], strict=True):
            bullet.resetJointState(self._arm, joint, value, physicsClientId=self._client)
        solids = [shape for shape in drawing.shapes if isinstance(shape, Solid)]
        if solids == self._shown:
            return
        self._shown, spare = solids, {look: list(bodies) for look, bodies in self._solids.items()}
        for solid in solids:
            each = solid.obstacle
            look = each.box, each.cylinder, each.sphere, each.mesh, solid.colour
            if not spare.get(look):
                spare[look] = [self._create(solid)]
                self._solids.setdefault(look, []).extend(spare[look])
            bullet.resetBasePositionAndOrientation(spare[look].pop(), each.position, each.orientation, self._client)
        for body in (body for bodies in spare.values() for body in bodies):
            bullet.resetBasePositionAndOrientation(body, OUT_OF_SIGHT, (0, 0, 0, 1), self._client)

    def _create(self, solid: Solid) -> int:
        each = solid.obstacle
        size: dict[str, Any]
        if each.box:
            kind, size = bullet.GEOM_BOX, {"halfExtents": [length / 2 for length in each.box.size]}
        elif each.cylinder:
            kind, size = bullet.GEOM_CYLINDER, {"radius": each.cylinder.radius, "length": each.cylinder.height}
        elif each.sphere:
            kind, size = bullet.GEOM_SPHERE, {"radius": each.sphere.radius}
        else:
            assert each.mesh
            corners = triangle_corners(each.mesh).tolist()
            kind, size = bullet.GEOM_MESH, {"vertices": corners, "indices": list(range(len(corners)))}
        shape = bullet.createVisualShape(kind, **size, rgbaColor=solid.colour, physicsClientId=self._client)
        return bullet.createMultiBody(0, -1, shape, physicsClientId=self._client)
