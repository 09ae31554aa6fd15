"""What a model of the arm trains on: each step's inputs, and what the prior got wrong."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from surehand.errors import InputError
from surehand.learning.episodes import Episode
from surehand.learning.train import residuals
from surehand.messages import Array
from surehand.robot.arm import Arm

LEAST_TRANSITIONS = 50


def _unbroken_pieces(episodes: Sequence[Episode]) -> list[Episode]:
    pieces = (
        [state for _, state in group]
        for episode in episodes
        for _, group in groupby(enumerate(episode), lambda each: (each[1].session, each[1].tick - each[0]))
    )
    return [piece for piece in pieces if len(piece) > 1]


def transitions(arm: Arm, episodes: Sequence[Episode]) -> tuple[Array, Array]:
    """A model's inputs at each step, and the (n, 14) errors of the prior that it is to predict."""
    data = [residuals(arm, piece) for piece in _unbroken_pieces(episodes)]
    if (count := sum(len(inputs) for inputs, _ in data)) < LEAST_TRANSITIONS:
        raise InputError(f"the data leaves {count} ticks to train on, and at least {LEAST_TRANSITIONS} are needed")
    return np.vstack([inputs for inputs, _ in data]), np.vstack([targets for _, targets in data])


def runs(episodes: Sequence[Episode]) -> Array:
    """For each of the `transitions`, how many follow on without a gap, itself included."""
    return np.concatenate([np.arange(len(piece) - 1, 0, -1) for piece in _unbroken_pieces(episodes)])
