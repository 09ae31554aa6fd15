"""What a stage checks before it takes another model."""

from pathlib import Path

from surehand.models.ensemble import WorldModel
from surehand.models.store import load_model
from surehand.robot.arm import Arm
from surehand.safety.calibration import CALIBRATION, Calibration


def load_calibrated(arm: Arm, folder: Path) -> tuple[WorldModel, Calibration]:
    """A folder's model and calibration, if they belong together and to this arm."""
    model, calibration = load_model(arm, folder), Calibration.read(folder / CALIBRATION)
    calibration.require_fit(arm.settings, model.hash, folder / CALIBRATION)
    return model, calibration
