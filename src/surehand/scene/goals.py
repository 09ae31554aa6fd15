"""Goals for the arm."""

from typing import Self

from pydantic import Field, model_validator

from surehand.schema import Joints, Number, Point, Quaternion, Schema


class Goal(Schema):
    """A TCP pose, a TCP position alone, or joint positions, in the base frame and SI units."""

    position: Point | None = None
    orientation: Quaternion | None = None
    joints: Joints | None = None
    position_tolerance: Number = Field(0.002, ge=0.0002, le=1)
    orientation_tolerance: Number = Field(0.0174, ge=0.001, le=3.15)
    joint_tolerance: Number = Field(0.005, ge=0.0005, le=1)
    speed_scale: Number = Field(1.0, ge=0.01, le=1)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.joints is None and self.position is None:
            raise ValueError("give a position (with or without an orientation) or joints")
        if self.joints is not None and (self.position is not None or self.orientation is not None):
            raise ValueError("give joints or a pose, not both")
        return self
