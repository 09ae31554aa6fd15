"""Where a model's folder is, and what it says of itself. The gate reads this, so it loads no model."""

from pathlib import Path
from typing import Literal

from surehand.paths import SHARE
from surehand.schema import Positive, Schema
from surehand.settings import ControlMode, RobotName, Settings

Kind = Literal["ensemble", "gp", "torch"]


class ModelCard(Schema):
    version: Literal[1] = 1
    kind: Kind = "ensemble"
    robot: RobotName
    rate: Positive
    control_mode: ControlMode = "velocity"
    hash: str  # SHA-256 of the weights file, followed by a torch model's source
    trained_on: str


def model_folder(settings: Settings) -> Path:
    return Path(settings.model) if settings.model else SHARE / "config" / "models" / settings.robot
