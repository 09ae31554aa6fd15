"""Goals for the arm, or for an object that it pushes."""

from typing import Any, Self

import numpy as np
import pinocchio as pin
from pydantic import Field, model_validator

from surehand.schema import Joints, Number, Point, Quaternion, Schema

PUSH_TOLERANCE, LEAST_PUSH_TOLERANCE = 0.01, 0.003  # m


class Goal(Schema):
    """A TCP pose, a TCP position alone, joint positions, or an object's position, in the base frame and SI units."""

    object: str = ""  # the tracked object whose centre is to be pushed to the position
    position: Point | None = None
    orientation: Quaternion | None = None
    joints: Joints | None = None
    position_tolerance: Number = Field(0.002, ge=0.0002, le=1)
    orientation_tolerance: Number = Field(0.0174, ge=0.001, le=3.15)
    joint_tolerance: Number = Field(0.005, ge=0.0005, le=1)
    speed_scale: Number = Field(1.0, ge=0.01, le=1)
    linear: bool = False  # the TCP goes there in a straight line
    approach: Number = Field(0.0, ge=0, le=0.5)  # m of straight line along the tool's z that the move ends with
    max_tilt: Number | None = Field(None, ge=0.05, le=1.5)  # rad by which the tool may tilt from how it starts
    explore: Number = Field(0.0, ge=0, le=600)  # s for which the move first minimises expected free energy
    sharpness: Number = Field(4.0, ge=0, le=1e6)  # of its preference for the route, nats for each unit of cost

    @model_validator(mode="before")
    @classmethod
    def _with_a_pushs_tolerance(cls, data: Any) -> Any:
        return {"position_tolerance": PUSH_TOLERANCE} | data if isinstance(data, dict) and data.get("object") else data

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.object and (
            self.orientation or self.joints or self.linear or self.approach or self.max_tilt or self.explore
        ):
            raise ValueError("an object takes only a position, a position_tolerance and a speed_scale")
        if self.object and self.position_tolerance < LEAST_PUSH_TOLERANCE:
            raise ValueError(f"an object's position_tolerance must be at least {LEAST_PUSH_TOLERANCE:g} m")
        if self.joints is None and self.position is None:
            raise ValueError("give a position (with or without an orientation) or joints")
        if self.joints is not None and (self.position is not None or self.orientation is not None):
            raise ValueError("give joints or a pose, not both")
        if (self.linear or self.approach) and (self.position is None or (self.linear and self.approach)):
            raise ValueError("linear and approach each need a position, and exclude each other")
        if self.explore and (self.linear or self.approach or self.max_tilt):
            raise ValueError("explore leaves the route, so it excludes linear, approach and max_tilt")
        return self

    def facing(self, rotation: np.ndarray) -> Self:
        """The same goal with a (3, 3) orientation."""
        return self.model_copy(update={"orientation": tuple(pin.Quaternion(rotation).coeffs().tolist())})
