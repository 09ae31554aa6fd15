"""From held-out episodes to a calibration."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from surehand.estimation.history import Window
from surehand.learning.episodes import Episode, moving_windows, stop_windows
from surehand.messages import Array
from surehand.models.ensemble import WorldModel
from surehand.robot.arm import Arm
from surehand.safety.calibration import Bound, Calibration, Context
from surehand.safety.conformal import calibrated_bound
from surehand.safety.score import score

COVERING_STOPS = 10  # a speed counts as covered once this many stops were made from it


def scores(arm: Arm, model: WorldModel, windows: Iterable[Window]) -> Array:
    each = list(windows)
    return np.array(list(map(partial(score, period=arm.settings.period), each, model.predict_windows(each))))


def calibrate(arm: Arm, model: WorldModel, episodes: Sequence[Episode], alpha: float) -> Calibration:
    """Bounds for motion and for stops, from episodes that the model was not trained on."""

    def bound(windows: list[list[Window]]) -> Bound:
        value = calibrated_bound([scores(arm, model, each) for each in windows], alpha)
        return Bound(score=value if math.isfinite(value) else None, windows=sum(map(len, windows)))

    stops = [list(stop_windows(arm, episode)) for episode in episodes]
    return Calibration(
        model=model.hash,
        context=Context.of(arm.settings),
        alpha=alpha,
        speed=_covered_speed(arm, [window for each in stops for window in each]),
        moving=bound([list(moving_windows(arm, episode)) for episode in episodes]),
        stops=bound(stops),
    )


def _covered_speed(arm: Arm, stops: Sequence[Window]) -> float:
    """The share of the velocity limits from which enough stops were made."""
    shares = sorted(np.abs(window.actions[arm.hold] / arm.limits.velocity).max() for window in stops)
    return float(shares[-COVERING_STOPS]) if len(shares) >= COVERING_STOPS else 1e-3
