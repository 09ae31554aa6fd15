"""Timed trajectories, as users give them."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from surehand.schema import Joints, Number, Point, Quaternion, Schema

MAX_POINTS, LONGEST_TIME = 10_000, 600.0  # and s


class Waypoint(Schema):
    """Joint positions, with or without velocities, or a TCP pose."""

    time: Number = Field(ge=0, le=LONGEST_TIME)  # s from the start
    joints: Joints | None = None
    velocities: Joints | None = None
    position: Point | None = None
    orientation: Quaternion | None = None

    @property
    def given(self) -> tuple[str, ...]:
        return tuple(name for name, value in self if value is not None and name != "time")


class Trajectory(Schema):
    """If the first point is at time 0, the arm first moves there. Otherwise it starts from where it is."""

    points: tuple[Waypoint, ...] = Field(min_length=1, max_length=MAX_POINTS)
    path_tolerance: Number = Field(0.15, gt=0, le=3)  # rad by which a joint may trail before the move is aborted

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.points[0].given not in (("joints",), ("joints", "velocities"), ("position", "orientation")):
            raise ValueError("points[0]: give joints, with or without velocities, or a position and an orientation")
        for index, point in enumerate(self.points[1:], start=1):
            if point.given != self.points[0].given:
                raise ValueError(f"points[{index}]: expected {' and '.join(self.points[0].given)}, as in points[0]")
            if point.time <= self.points[index - 1].time:
                raise ValueError(f"points[{index}].time: it must be later than the one before")
        return self

    def column(self, name: str) -> np.ndarray:
        return np.array([getattr(point, name) for point in self.points])
