"""How well a model and its calibration do on episodes."""

from collections.abc import Iterable, Sequence

import numpy as np

from surehand.errors import InputError
from surehand.estimation.history import Window
from surehand.learning.calibrate import scores
from surehand.learning.episodes import Episode, moving_windows
from surehand.messages import Array
from surehand.models.ensemble import WorldModel
from surehand.robot.arm import Arm
from surehand.safety.adaptation import Adaptation
from surehand.safety.calibration import Calibration
from surehand.safety.conformal import resampled

Report = dict[str, float | list[float] | None]


def errors(model: WorldModel, windows: Iterable[Window]) -> Array:
    """(windows, steps, 7) errors of the predicted positions, rad."""
    each = list(windows)
    return np.array([made.mean - seen.positions for made, seen in zip(model.predict_windows(each), each, strict=True)])


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def multipliers(excesses: Array, alpha: float, window: int) -> Array:
    """For scores in time order, as multiples of the bound: the gate's multiplier just before each."""
    adaptation, found = Adaptation(alpha, window), []
    for excess in excesses:
        found.append(adaptation.multiplier)
        adaptation.update(excess, moving=True)
    return np.array(found)


def evaluate(arm: Arm, model: WorldModel, calibration: Calibration | None, episodes: Sequence[Episode]) -> Report:
    """Errors in rad over disjoint windows in motion, and coverages with 95% intervals from resampled episodes."""
    grouped = [windows for episode in episodes if (windows := list(moving_windows(arm, episode)))]
    if not grouped:
        raise InputError(f"the data has no unbroken {arm.settings.gate.window:g} s in which the arm moves")
    windows = [window for each in grouped for window in each]
    report: Report = {
        "window_s": arm.settings.gate.window,
        "windows": len(windows),
        "rmse": rms(errors(model, windows)),
        "prior_rmse": rms(errors(WorldModel.prior(arm), windows)),
        "alpha": None,
        "coverage": None,
        "adaptive_coverage": None,
    }
    if calibration and calibration.moving.score and arm.settings.ticks(calibration.context.window) == arm.window:
        bound = max(calibration.moving.score, calibration.stops.score or 0.0)
        excesses = scores(arm, model, windows) / bound
        report |= {"alpha": calibration.alpha, "bound": bound}
        for name, covered in (
            ("coverage", excesses <= 1),
            ("adaptive_coverage", excesses <= multipliers(excesses, calibration.alpha, arm.window)),
        ):
            shares = [each.mean() for each in resampled(np.split(covered, np.cumsum(list(map(len, grouped)))[:-1]))]
            report |= {name: float(covered.mean()), f"{name}_interval": np.quantile(shares, [0.025, 0.975]).tolist()}
    return report
