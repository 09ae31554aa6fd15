"""The conformal gate against gates on the ensemble's disagreement, on the same windows of the loaded arm."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm

from surehand.learning.calibrate import calibrate
from surehand.learning.episodes import Episode, moving_windows
from surehand.learning.evaluate import multipliers
from surehand.messages import JOINTS, Array
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.robot.arm import Arm
from surehand.safety.conformal import conformal_quantile
from surehand.safety.score import score, sigma
from surehand.studies.loaded_arm import Sitting

ALPHA = 0.1
CLEARANCES = np.geomspace(0.5e-3, 30e-3, 25)  # rad
LEAST_DISAGREEMENT = 1e-12  # rad; a model with none then gets a constant radius from the scaled gate
MEASURES = ("coverage", "bad actions let through", "good actions vetoed")

Outcomes = dict[tuple[str, str], Array]  # the MEASURES as shares, by data and gate


def compare_gates(sitting: Sitting, model: WorldModel) -> Outcomes:
    arm = sitting.arm
    bound = calibrate(arm, model, sitting.calibration, ALPHA).bound
    errors, disagreements, _, _ = _measured(arm, model, sitting.calibration)
    factor = conformal_quantile(errors / disagreements, ALPHA)
    outcomes: Outcomes = {}
    for data, episodes in (("no shift", sitting.test), ("shift", sitting.shifted)):
        errors, disagreements, sigmas, scores = _measured(arm, model, episodes)
        radii = {
            "disagreement": norm.isf(ALPHA / (2 * JOINTS)) * disagreements,
            "scaled disagreement": factor * disagreements,
            "conformal": bound * sigmas,
            "adaptive": bound * sigmas * multipliers(scores / bound, ALPHA, arm.window),
        }
        outcomes |= {(data, gate): judged(errors, radius) for gate, radius in radii.items()}
    return outcomes


def judged(errors: Array, radii: Array) -> Array:
    """The MEASURES of a gate, from each window's true error and its radius."""
    bad, admitted = errors[:, None] > CLEARANCES, radii[:, None] <= CLEARANCES
    let_through = (bad & admitted).sum() / max(int(bad.sum()), 1)
    vetoed = (~bad & ~admitted).sum() / max(int((~bad).sum()), 1)
    return np.array([np.mean(errors <= radii), let_through, vetoed])


def _measured(arm: Arm, model: WorldModel, episodes: Sequence[Episode]) -> Array:
    """(4, windows): each one's largest error, disagreement and σ, in rad, and its score."""
    rows, period = [], arm.settings.period
    for window in (window for episode in episodes for window in moving_windows(arm, episode)):
        prediction = model.predict(state_blocks(window.start), window.actions)
        error, disagreement = np.abs(window.positions - prediction.mean).max(), np.sqrt(prediction.epistemic.max())
        disagreement = max(disagreement, LEAST_DISAGREEMENT)
        rows.append(
            [error, disagreement, sigma(window.start, prediction, period).max(), score(window, prediction, period)]
        )
    return np.array(rows).T
