"""Obstacles, in the robot's base frame."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import coal
import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from surehand.scene.moveit import from_planning_scene
from surehand.schema import Number, Point, Positive, Quaternion, Schema, exactly

MAX_OBSTACLES, MAX_TRIANGLES, MAX_MESH_BYTES = 256, 20_000, 16 * 2**20
MAX_TRACKED = 8
MAX_SPEED, MAX_MESH_EXTENT = 2.0, 20.0  # m/s and m

Length = Annotated[Positive, Field(le=100)]


class Box(Schema):
    size: Annotated[tuple[Length, ...], exactly(3)]  # full extents


class Cylinder(Schema):
    height: Length  # along its own z
    radius: Length


class Sphere(Schema):
    radius: Length


class MeshFile(Schema):
    file: str  # STL, OBJ or DAE; in a scene file, relative to that file
    scale: Positive = 1.0


class Mesh(Schema):
    """A surface of triangles. It need be neither closed nor convex."""

    vertices: tuple[tuple[float, float, float], ...] = Field(min_length=3, max_length=3 * MAX_TRIANGLES)
    triangles: tuple[tuple[int, int, int], ...] = Field(min_length=1, max_length=MAX_TRIANGLES)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if np.min(self.triangles) < 0 or np.max(self.triangles) >= len(self.vertices):
            raise ValueError("a triangle names a vertex that is not there")
        if (extent := np.abs(self.vertices).max()) > MAX_MESH_EXTENT:
            raise ValueError(f"it reaches {extent:g} m from its origin; for a mesh in millimetres, give scale: 0.001")
        return self


def _read_mesh(source: MeshFile, folder: Path) -> dict[str, Any]:
    path = folder / source.file
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_MESH_BYTES // 2**20} MiB")
    try:
        mesh = coal.MeshLoader().load(str(path))
    except (ValueError, RuntimeError):
        raise ValueError(f"{path} is not a mesh in STL, OBJ or DAE") from None
    if mesh.num_tris > MAX_TRIANGLES:
        raise ValueError(f"{path} has {mesh.num_tris} triangles, and the limit is {MAX_TRIANGLES}")
    triangles = [[mesh.tri_indices(index)[corner] for corner in range(3)] for index in range(mesh.num_tris)]
    return {"vertices": (source.scale * mesh.vertices()).tolist(), "triangles": triangles}


class Obstacle(Schema):
    """One shape, placed by its centre, or a mesh by its origin."""

    name: str = ""
    box: Box | None = None
    cylinder: Cylinder | None = None
    sphere: Sphere | None = None
    mesh: Mesh | None = None
    position: Point
    orientation: Quaternion = (0.0, 0.0, 0.0, 1.0)
    velocity: Point = (0.0, 0.0, 0.0)  # m/s
    mass: Number = Field(0.0, ge=0, le=100)  # kg. Only what has a mass is loose, and can be picked up.
    tracked: bool = False  # its pose comes from a tracker, and is the one above only until then

    @field_validator("mesh", mode="before")
    @classmethod
    def _from_a_file(cls, mesh: Any, info: ValidationInfo) -> Any:
        if isinstance(mesh, dict) and "file" in mesh:
            return _read_mesh(MeshFile.parse(mesh), info.context or Path())
        return mesh

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(shape is not None for shape in (self.box, self.cylinder, self.sphere, self.mesh)) != 1:
            raise ValueError("give exactly one of box, cylinder, sphere and mesh")
        if math.hypot(*self.velocity) > MAX_SPEED:
            raise ValueError(f"its velocity is over the limit of {MAX_SPEED:g} m/s")
        if self.mass and (self.mesh or any(self.velocity) or not self.name):
            raise ValueError("an object with a mass needs a name, and can be neither a mesh nor moving")
        if self.tracked and (self.mesh or any(self.velocity)):
            raise ValueError("a tracked object can be neither a mesh nor moving")
        if self.tracked and not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,60}", self.name):
            raise ValueError("a tracked object's name is part of a topic's: a letter, then letters, digits and _")
        return self


class Scene(Schema):
    """A scene file: obstacles, and by default a floor at z = 0. A MoveIt planning scene is read as one."""

    version: Literal[1] = 1
    scene: tuple[Obstacle, ...] = ()
    floor: bool = True
    allowed: tuple[str, ...] = ()  # obstacles that the hand may touch

    @classmethod
    def parse(cls, data: Any, source: object = None) -> Self:
        is_moveit = isinstance(data, dict) and "world" in data
        return super().parse(from_planning_scene(data, source) if is_moveit else data, source)

    @field_validator("scene", mode="before")
    @classmethod
    def _within_the_limit(cls, obstacles: Any) -> Any:
        if isinstance(obstacles, list | tuple) and len(obstacles) > MAX_OBSTACLES:
            raise ValueError(f"{len(obstacles)} obstacles, and the limit is {MAX_OBSTACLES}")
        return () if obstacles is None else obstacles

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        names = Counter(obstacle.name for obstacle in self.scene if obstacle.name)
        for name, count in names.items():
            if count > 1:
                raise ValueError(f"scene: {count} obstacles are named {name!r}")
        for name in self.allowed:
            if name not in names:
                raise ValueError(f"allowed: no obstacle is named {name!r}")
        if (count := sum(each.tracked for each in self.scene)) > MAX_TRACKED:
            raise ValueError(f"scene: {count} tracked objects, and the limit is {MAX_TRACKED}")
        if (count := sum(len(each.mesh.triangles) for each in self.scene if each.mesh)) > MAX_TRIANGLES:
            raise ValueError(f"scene: {count} triangles, and the limit is {MAX_TRIANGLES}")
        return self
