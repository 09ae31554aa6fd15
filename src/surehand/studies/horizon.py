"""Disagreement against true error, as the horizon grows."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr

from surehand.estimation.history import Window
from surehand.learning.episodes import Episode
from surehand.messages import Array
from surehand.models.ensemble import WorldModel, state_blocks

HORIZON, STRIDE = 100, 20  # ticks


def growth(model: WorldModel, episodes: Sequence[Episode]) -> Array:
    """(3, HORIZON): the error and the disagreement, rad, and their rank correlation. The episodes must be unbroken."""
    states, errors, spreads = [state for episode in episodes for state in episode], [], []
    for first in range(0, len(states) - HORIZON, STRIDE):
        window = Window.of(states[first : first + HORIZON + 1])
        prediction = model.predict(state_blocks(window.start), window.actions)
        errors.append(np.square(prediction.mean - window.positions).mean(axis=1))
        spreads.append(prediction.epistemic.mean(axis=1))
    ranks = [
        spearmanr(error, spread).statistic if np.ptp(spread) else 0.0  # a constant ranks nothing
        for error, spread in zip(np.transpose(errors), np.transpose(spreads), strict=True)
    ]
    return np.array([np.sqrt(np.mean(errors, axis=0)), np.sqrt(np.mean(spreads, axis=0)), ranks])
