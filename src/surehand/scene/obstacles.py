"""Obstacles, in the robot's base frame."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from surehand.schema import Point, Positive, Quaternion, Schema, exactly

MAX_OBSTACLES = 256

Length = Annotated[Positive, Field(le=100)]


class Box(Schema):
    size: Annotated[tuple[Length, ...], exactly(3)]  # full extents


class Cylinder(Schema):
    height: Length  # along its own z
    radius: Length


class Sphere(Schema):
    radius: Length


class Obstacle(Schema):
    """One shape, placed by its centre."""

    name: str = ""
    box: Box | None = None
    cylinder: Cylinder | None = None
    sphere: Sphere | None = None
    position: Point
    orientation: Quaternion = (0.0, 0.0, 0.0, 1.0)

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if sum(shape is not None for shape in (self.box, self.cylinder, self.sphere)) != 1:
            raise ValueError("give exactly one of box, cylinder and sphere")
        return self


class Scene(Schema):
    """A scene file: obstacles, and by default a floor at z = 0."""

    version: Literal[1] = 1
    scene: tuple[Obstacle, ...] = ()
    floor: bool = True

    @field_validator("scene", mode="before")
    @classmethod
    def _within_the_limit(cls, obstacles: Any) -> Any:
        if isinstance(obstacles, list | tuple) and len(obstacles) > MAX_OBSTACLES:
            raise ValueError(f"{len(obstacles)} obstacles, and the limit is {MAX_OBSTACLES}")
        return () if obstacles is None else obstacles

    @field_validator("scene")
    @classmethod
    def _names_differ(cls, obstacles: tuple[Obstacle, ...]) -> tuple[Obstacle, ...]:
        for name, count in Counter(obstacle.name for obstacle in obstacles).items():
            if name and count > 1:
                raise ValueError(f"{count} obstacles are named {name!r}")
        return obstacles
