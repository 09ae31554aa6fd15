"""The simulator's copy of the scene."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pybullet as bullet

from surehand.errors import InputError
from surehand.messages import Array
from surehand.scene.layout import half_size
from surehand.scene.obstacles import Box, Cylinder, Mesh, Obstacle, Scene, Sphere
from surehand.scene.world import World
from surehand.schema import unknown

FRICTION = 0.8  # of a loose object; PyBullet multiplies it by that of the other surface, 0.5 for an obstacle
ROLLING_FRICTION = 1e-4  # m, so that a round object comes to rest
SAME_POSE = 1e-6  # a pose that has been through a message may differ by rounding

Shape = Box | Cylinder | Sphere | Mesh


@dataclass(slots=True)
class _Body:
    number: int
    described: Obstacle  # as the last world had it; a loose body may since have gone elsewhere
    centre_of_mass: Array  # (3,) in its own frame, m. PyBullet's poses are of this point.


class BulletWorld:
    """Fixed and moving obstacles are where the world says. Loose ones are where physics takes them."""

    def __init__(self, client: int, scene: Scene, mass_offset: tuple[float, ...]) -> None:
        """`mass_offset` places a tracked object's centre of mass, in shares of its half extents."""
        self.tracked: list[str] = []
        self._client, self._mass_offset = client, np.array(mass_offset)
        self._bodies: dict[str, _Body] = {}
        self._moving: list[_Body] = []
        self._shapes: dict[Shape, int] = {}  # PyBullet cannot free a shape that has been used, so each is made once
        self._floor: int | None = None
        self._held = ""
        self._world_time = 0.0
        self._unnamed = [self._create(obstacle) for obstacle in scene.scene if not obstacle.name]
        self.mirror(World.of(scene), 0.0)

    def mirror(self, world: World, time: float) -> None:
        """Match a world, with the arm's clock at `time`, s."""
        named = {obstacle.name: obstacle for obstacle in world.scene if obstacle.name}
        held = world.held.name if world.held and world.held.mass else ""
        for name in [name for name in self._bodies if name not in named and name != held]:
            self._remove(name)
        for obstacle in named.values():
            self._put(obstacle)
        self._set_floor(world.floor)
        self._held, self._world_time = held, world.time
        self.tracked = [name for name, obstacle in named.items() if obstacle.tracked]
        self._moving = [body for body in self._bodies.values() if any(body.described.velocity)]
        self.advance(time)

    def advance(self, time: float) -> None:
        """Put the moving obstacles where they are at a time, s."""
        for body in self._moving:
            self._place(body, time - self._world_time)
        for body in self._unnamed:
            if any(body.described.velocity):
                self._place(body, time)

    def number_of(self, name: str) -> int:
        return self._bodies[name].number

    def pose_of(self, name: str) -> Array:
        if name not in self._bodies:
            raise InputError(f"name: {unknown('obstacle', name, self._bodies)}")
        body = self._bodies[name]
        position, turn = bullet.getBasePositionAndOrientation(body.number, self._client)
        return np.r_[position - _turned(body.centre_of_mass, turn), turn]

    def _put(self, obstacle: Obstacle) -> None:
        body = self._bodies.get(obstacle.name)
        if body and (_shape_of(body.described), body.described.mass) != (_shape_of(obstacle), obstacle.mass):
            self._remove(obstacle.name)
            body = None
        if body is None:
            self._bodies[obstacle.name] = self._create(obstacle)
            return
        before, body.described = body.described, obstacle
        if obstacle.name != self._held and not _same_motion(before, obstacle):
            self._place(body, 0.0)

    def _place(self, body: _Body, elapsed: float) -> None:
        obstacle = body.described
        position = [start + elapsed * speed for start, speed in zip(obstacle.position, obstacle.velocity, strict=True)]
        if body.centre_of_mass.any():
            position = (position + _turned(body.centre_of_mass, obstacle.orientation)).tolist()
        bullet.resetBasePositionAndOrientation(body.number, position, obstacle.orientation, self._client)
        bullet.resetBaseVelocity(body.number, obstacle.velocity, (0, 0, 0), self._client)

    def _create(self, obstacle: Obstacle) -> _Body:
        client, shape = self._client, _shape_of(obstacle)
        if (collider := self._shapes.get(shape)) is None:
            collider = self._shapes[shape] = _collider(shape, client)
        centre = self._mass_offset * half_size(obstacle)[1] if obstacle.tracked and obstacle.mass else np.zeros(3)
        pose = (obstacle.position, obstacle.orientation, centre.tolist())
        # A plain rigid body that is fixed costs a step almost nothing, where a multibody is stepped like any other.
        number = bullet.createMultiBody(
            obstacle.mass, collider, -1, *pose, useMaximalCoordinates=not obstacle.mass, physicsClientId=client
        )
        if obstacle.mass:
            surface = {"lateralFriction": FRICTION, "rollingFriction": 0.0 if obstacle.box else ROLLING_FRICTION}
            bullet.changeDynamics(number, -1, **surface, linearDamping=0, physicsClientId=client)
        return _Body(number, obstacle, centre)

    def _remove(self, name: str) -> None:
        bullet.removeBody(self._bodies.pop(name).number, self._client)

    def _set_floor(self, wanted: bool) -> None:
        if wanted and self._floor is None:
            plane = bullet.createCollisionShape(bullet.GEOM_PLANE, physicsClientId=self._client)
            self._floor = bullet.createMultiBody(0, plane, physicsClientId=self._client)
        elif not wanted and self._floor is not None:
            bullet.removeBody(self._floor, self._client)
            self._floor = None


def _shape_of(obstacle: Obstacle) -> Shape:
    shape = obstacle.box or obstacle.cylinder or obstacle.sphere or obstacle.mesh
    assert shape
    return shape


def _turned(vector: Array, quaternion: tuple[float, ...]) -> Array:
    return np.reshape(bullet.getMatrixFromQuaternion(quaternion), (3, 3)) @ vector


def _same_motion(first: Obstacle, second: Obstacle) -> bool:
    ours, theirs = (each.position + each.orientation + each.velocity for each in (first, second))
    return ours == theirs or all(abs(one - other) < SAME_POSE for one, other in zip(ours, theirs, strict=True))


def _collider(shape: Shape, client: int) -> int:
    size: dict[str, Any]
    match shape:
        case Box():
            kind, size = bullet.GEOM_BOX, {"halfExtents": [length / 2 for length in shape.size]}
        case Cylinder():
            kind, size = bullet.GEOM_CYLINDER, shape.model_dump()
        case Sphere():
            kind, size = bullet.GEOM_SPHERE, shape.model_dump()
        case Mesh():  # given indices, PyBullet keeps the triangles instead of taking their hull
            kind, size = (
                bullet.GEOM_MESH,
                {"vertices": [*shape.vertices], "indices": np.ravel(shape.triangles).tolist()},
            )
    return bullet.createCollisionShape(kind, **size, physicsClientId=client)
