"""A calibration: the bounds that one model has earned on one arm."""

import math
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from surehand.errors import InputError
from surehand.models.card import model_folder
from surehand.schema import Number, Point, Positive, Schema
from surehand.settings import Settings

CALIBRATION = "calibration.json"


class Context(Schema):
    """What must be the same for a calibration to count."""

    robot: str
    backend: str
    robot_ip: str
    control_mode: str
    tool_mass: Number
    tool_centre: Point
    tool_offset: Point
    dynamics_factor: Number
    rate: Number
    window: Number

    @classmethod
    def of(cls, settings: Settings) -> "Context":
        return cls(
            robot=settings.robot,
            backend=settings.backend,
            robot_ip=settings.hardware.robot_ip if settings.backend == "franky" else "",
            control_mode=settings.control_mode,
            tool_mass=settings.tool.mass,
            tool_centre=settings.tool.centre,
            tool_offset=settings.tool.offset,
            dynamics_factor=settings.dynamics_factor,
            rate=settings.rate,
            window=settings.gate.window,
        )

    def changes(self) -> dict[str, Any]:
        """The settings that it stands for, by dotted name, all but the window."""
        plain = {name.replace("tool_", "tool."): value for name, value in self if name != "window"}
        return {"hardware.robot_ip": plain.pop("robot_ip")} | plain


class Bound(Schema):
    score: Positive | None  # None where the windows were too few
    windows: int = Field(ge=0)


class Calibration(Schema):
    version: Literal[1] = 1
    model: str  # content hash
    context: Context
    alpha: Number = Field(gt=0, lt=1)
    speed: Number = Field(gt=0, le=1)  # the share of the velocity limits that the data covers
    moving: Bound
    stops: Bound

    @property
    def bound(self) -> float:
        """The tube's radius in σ. Every tube holds both motion and a stop."""
        return max(self.moving.score or math.inf, self.stops.score or math.inf)

    def summary(self) -> str:
        return (
            f"a bound of {self.bound:.3g} σ at α = {self.alpha:g}, up to {self.speed:.0%} speed, "
            f"from {self.moving.windows} windows and {self.stops.windows} stops"
        )

    def flaw(self, settings: Settings) -> str:
        """Why it does not count under these settings, and what to do; empty if it does."""
        ours = Context.of(settings)
        differences = [
            f"{name} {value!r}, not {getattr(ours, name)!r}"
            for name, value in self.context
            if value != getattr(ours, name)
        ]
        if differences:
            return f"the calibration is for {' and '.join(differences)}; {remedy(settings)}"
        if math.isinf(self.bound):
            return f"the calibration has too few windows for α = {self.alpha:g}; {remedy(settings)}"
        return ""

    def require_fit(self, settings: Settings, model: str | None, field: object) -> None:
        """Raise an InputError, which names `field`, unless it counts for a model's hash under these settings."""
        if flaw := self.flaw(settings) or ("" if self.model == model else "it is for another model"):
            raise InputError(f"{field}: {flaw}")


def remedy(settings: Settings) -> str:
    if settings.backend == "franky":
        return "launch with commission:=true, run `surehand commission --out FILE`, then launch with calibration:=FILE"
    if settings.compliant:
        return "run `surehand learn --out DIR` with the same settings, and use DIR as the model"
    return "run `surehand pretrain --out DIR` with the same settings, and use DIR as the model"


def load_calibration(settings: Settings) -> Calibration | None:
    """The calibration that the settings name, or else the one in the model's folder, if any."""
    path = Path(settings.calibration) if settings.calibration else model_folder(settings) / CALIBRATION
    return Calibration.read(path) if settings.calibration or path.exists() else None
