"""What a model of the arm trains on: each step's inputs, and what the prior got wrong."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from surehand.errors import InputError
from surehand.learning.episodes import Episode
from surehand.messages import Array
from surehand.models.ensemble import LEARNED_SIZE, WorldModel, prior_step, state_blocks
from surehand.robot.arm import Arm

LEAST_TRANSITIONS = 50


def _unbroken_pieces(episodes: Sequence[Episode]) -> list[Episode]:
    pieces = (
        [state for _, state in group]
        for episode in episodes
        for _, group in groupby(enumerate(episode), lambda each: (each[1].session, each[1].tick - each[0]))
    )
    return [piece for piece in pieces if len(piece) > 1]


def residuals(arm: Arm, episodes: Sequence[Episode]) -> Iterator[tuple[Array, Array]]:
    """The `transitions` of each stretch that has no gap."""
    prior = WorldModel.prior(arm)
    for piece in _unbroken_pieces(episodes):
        states = np.array([state_blocks(state).ravel()[: prior.state_size] for state in piece])
        expected, inputs = prior_step(prior.dynamics, states[:-1], np.array([state.applied for state in piece[:-1]]))
        yield inputs, (states[1:] - expected)[:, :LEARNED_SIZE]


def transitions(arm: Arm, episodes: Sequence[Episode]) -> tuple[Array, Array]:
    """For each step, the (n, state + 7) inputs that the kernel gives a model, and the (n, 14) error of the prior."""
    data = list(residuals(arm, episodes))
    if (count := sum(len(inputs) for inputs, _ in data)) < LEAST_TRANSITIONS:
        raise InputError(f"the data leaves {count} ticks to train on, and at least {LEAST_TRANSITIONS} are needed")
    return np.vstack([inputs for inputs, _ in data]), np.vstack([targets for _, targets in data])


def runs(episodes: Sequence[Episode]) -> Array:
    """For each of the `transitions`, how many follow on without a gap, itself included."""
    return np.concatenate([np.arange(len(piece) - 1, 0, -1) for piece in _unbroken_pieces(episodes)])
