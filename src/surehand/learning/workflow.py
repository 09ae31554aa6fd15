"""`surehand train`, `calibrate` and `evaluate`: from files to a calibrated model, and its figures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surehand.errors import InputError
from surehand.learning.calibrate import calibrate
from surehand.learning.datasets import Data, landmarks, overlaps, split, units
from surehand.learning.episodes import Episode, moving_windows
from surehand.learning.evaluate import Report, errors, evaluate, rms
from surehand.models.ensemble import WorldModel
from surehand.models.store import CARD, Kind, ModelCard, load_model, new_model_folder, save_model, training_landmarks
from surehand.robot.arm import Arm
from surehand.safety.calibration import CALIBRATION, Calibration
from surehand.safety.conformal import calibrated_bound, check_alpha
from surehand.safety.trust import DEFAULT_ALPHA
from surehand.settings import Settings

Say = Callable[[str], None]


def train_model(data: Data, out: Path, kind: Kind | None, alpha: float | None, say: Say) -> Calibration:
    """Write a calibrated model, whole or not at all."""
    alpha = checked_alpha(alpha)
    with new_model_folder(out) as folder:
        arm, episodes = data.load(Settings())
        training, held_out = split(arm, episodes)
        _require_windows(arm, held_out, alpha, "held-out part of the data")
        say(f"Training on {seconds(arm, training):.1f} s, and calibrating on {seconds(arm, held_out):.1f} s")
        calibration = calibrate(arm, model := fit_into(folder, arm, training, kind), held_out, alpha)
        windows = [window for episode in held_out for window in moving_windows(arm, episode)]
        ours, prior = (1000 * rms(errors(each, windows)) for each in (model, WorldModel.prior(arm)))
        say(f"On the held-out data it errs by {ours:.3g} mrad, and the physics prior by {prior:.3g} mrad.")
        calibration.write(folder / CALIBRATION)
    _report(out, calibration, say)
    return calibration


def fit_into(folder: Path, arm: Arm, episodes: Sequence[Episode], kind: Kind | None) -> WorldModel:
    """Fit a model, save it in an empty folder, and return it as it loads from there."""
    from surehand.learning.fit import fit  # only this needs torch

    learned = fit(arm, episodes, kind)
    origin = f"{seconds(arm, episodes):.0f} s in {len(episodes)} parts"
    save_model(folder, learned, arm.settings, origin, landmarks(episodes))
    return load_model(arm, folder)


def calibrate_model(folder: Path, data: Data, out: Path | None, alpha: float | None, say: Say) -> Calibration:
    """Calibrate on data that the model has not seen. A calibration that a gate can use is not lost to one it cannot."""
    arm, episodes, old = _load(folder, data)
    model, out = load_model(arm, folder), out or folder / CALIBRATION
    alpha = checked_alpha(old.alpha if old and alpha is None else alpha)
    if overlaps(episodes, training_landmarks(folder)):
        raise InputError(f"{folder} was trained on some of this data, so its bound would be too tight; use other data")
    _require_windows(arm, parts := units(arm, episodes), alpha, "data")
    calibration = calibrate(arm, model, parts, alpha)
    if math.isinf(calibration.bound) and out.exists() and math.isfinite(Calibration.read(out).bound):
        raise InputError(f"{_too_few_stops(calibration)}; {out} is kept, and --out names another file")
    try:
        calibration.write(out)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from None
    _report(out, calibration, say)
    return calibration


def evaluate_model(folder: Path, data: Data, say: Say) -> Report:
    arm, episodes, calibration = _load(folder, data)
    model = load_model(arm, folder)
    if calibration and calibration.model != model.hash:
        raise InputError(f"{folder / CALIBRATION} is for another model; run `surehand calibrate`")
    report = evaluate(arm, model, calibration, units(arm, episodes))
    if seen := overlaps(episodes, training_landmarks(folder)):
        say("The model was trained on some of this data, so these figures flatter it.")
    if report["coverage"] is None:
        say("There is no coverage, as the model has no calibration for this window.")
    return report | {"version": 1, "seen_in_training": seen}


def _load(folder: Path, data: Data) -> tuple[Arm, list[Episode], Calibration | None]:
    """What the data and the options leave unsaid is as it was for the model's present calibration."""
    card = ModelCard.read(folder / CARD)
    calibration = Calibration.read(folder / CALIBRATION) if (folder / CALIBRATION).exists() else None
    defaults = Settings().override({"robot": card.robot, "rate": card.rate, "control_mode": card.control_mode})
    if calibration:
        defaults = defaults.override(calibration.context.changes())
        if data.window is None and "gate.window" not in data.changes:
            data = replace(data, window=calibration.context.window)
    return *data.load(defaults), calibration


def seconds(arm: Arm, episodes: Sequence[Episode]) -> float:
    return sum(map(len, episodes)) * arm.settings.period


def checked_alpha(alpha: float | None) -> float:
    if alpha is not None:
        check_alpha(alpha)
    return alpha or DEFAULT_ALPHA


def _require_windows(arm: Arm, episodes: Sequence[Episode], alpha: float, what: str) -> None:
    """Whether a bound is finite depends on the counts alone, so this can be known before any training."""
    blanks = [np.zeros(len(list(moving_windows(arm, episode)))) for episode in episodes]
    if math.isinf(calibrated_bound(blanks, alpha)):
        enough = [each for each in (0.02, 0.05, 0.1, 0.2, 0.5) if math.isfinite(calibrated_bound(blanks, each))]
        raise InputError(
            f"too little data for α = {alpha:g}: the {what} has {sum(map(len, blanks))} disjoint windows of "
            f"{arm.settings.gate.window:g} s in motion, and over {math.ceil(1 / alpha)} are needed; record more"
            + (f", or give --alpha {enough[0]:g}" if enough else "")
        )


def _too_few_stops(calibration: Calibration) -> str:
    return (
        f"too few stops from speed for α = {calibration.alpha:g}: the data has {calibration.stops.windows}, "
        f"and over {math.ceil(1 / calibration.alpha)} are needed"
    )


def _report(path: Path, calibration: Calibration, say: Say) -> None:
    if math.isfinite(calibration.bound):
        say(f"{path}: {calibration.summary()}")
        return
    moving = calibration.moving
    say(
        f"{path}: a bound of {moving.score:.3g} σ in motion at α = {calibration.alpha:g}, from {moving.windows} windows"
    )
    say(f"The gate will not move the arm on it: {_too_few_stops(calibration)}. `surehand commission` makes them.")
