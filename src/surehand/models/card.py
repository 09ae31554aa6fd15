"""Where a model's folder is, and what it says of itself. The gate reads this, so it loads no model."""

from pathlib import Path
from typing import Literal

from surehand.paths import SHARE
from surehand.schema import Positive, Schema
from surehand.settings import ControlMode, RobotName, Settings

Kind = Literal["ensemble", "basis", "gp", "torch"]

SHIPPED = SHARE / "config" / "models"


class ModelCard(Schema):
    version: Literal[1] = 1
    kind: Kind = "ensemble"
    robot: RobotName
    rate: Positive
    control_mode: ControlMode = "velocity"
    hash: str  # SHA-256 of the weights file, followed by a torch model's source
    trained_on: str


def model_folder(settings: Settings) -> Path:
    """The one that the settings name, or else the one shipped for their robot and, if there is one, their rate."""
    if settings.model:
        return Path(settings.model)
    for_the_rate = SHIPPED / f"{settings.robot}_{settings.rate:g}hz"
    return for_the_rate if for_the_rate.is_dir() else SHIPPED / settings.robot
