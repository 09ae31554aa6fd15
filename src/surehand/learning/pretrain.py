"""Makes a trained, calibrated model from the simulator alone, as the shipped ones were made."""

from pathlib import Path

from tqdm import tqdm

from surehand.errors import InputError
from surehand.learning.calibrate import calibrate
from surehand.learning.collect import collect, provisional
from surehand.learning.datasets import landmarks
from surehand.learning.episodes import Episode
from surehand.learning.train import STEPS, train
from surehand.models.ensemble import WorldModel
from surehand.models.store import load_model, new_model_folder, save_model
from surehand.robot.arm import Arm
from surehand.safety.calibration import CALIBRATION, Calibration
from surehand.safety.conformal import check_alpha
from surehand.safety.trust import DEFAULT_ALPHA
from surehand.settings import Settings

TRAINING_EPISODES, CALIBRATION_EPISODES = 60, 120


def pretrain(
    settings: Settings,
    out: Path,
    episodes: tuple[int, int] = (TRAINING_EPISODES, CALIBRATION_EPISODES),
    steps: int = STEPS,
    alpha: float = DEFAULT_ALPHA,
) -> Calibration:
    """Write a model folder, whole or not at all."""
    check_alpha(alpha)
    if settings.backend != "pybullet":
        raise InputError("backend: pretraining runs in the simulator; commission a real arm instead")
    arm = Arm(settings)
    with new_model_folder(out) as folder:
        training = _episodes(settings, WorldModel.prior(arm), episodes[0], 2 * settings.seed)
        seconds = sum(map(len, training)) * settings.period
        save_model(
            folder,
            train(arm, training, settings.seed, steps),
            settings,
            f"{seconds:.0f} s in PyBullet",
            landmarks(training),
        )
        model = load_model(arm, folder)
        calibration = calibrate(arm, model, _episodes(settings, model, episodes[1], 2 * settings.seed + 1), alpha)
        calibration.write(folder / CALIBRATION)
    return calibration


def _episodes(settings: Settings, model: WorldModel, count: int, seed: int) -> list[Episode]:
    return list(
        tqdm(collect(settings, model, provisional(settings, model), count, seed), "collecting", count, disable=None)
    )
