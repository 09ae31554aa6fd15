"""Collects training data in rounds: explore, rest, and fit a quick model that steers the next round."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from surehand.learning.commission import Driven, require_motion, watched
from surehand.learning.episodes import Episode
from surehand.learning.explorer import Explorer
from surehand.learning.unrolled import quick_ensemble
from surehand.messages import JOINTS
from surehand.models.ensemble import WorldModel

EPISODE, REST = 3.0, 0.3  # s, the second being the end of the first
GROWTH = 1.2  # of the data, from one quick model to the next


class Patient(Driven, Protocol):
    """A stack that can be left at rest for a while."""

    def skip(self) -> None:
        """Drop the ticks that have gone by unread."""


def explorations(stack: Patient, explorer: Explorer, learns: bool = True) -> Iterator[Episode]:
    """Endless episodes, each from rest to rest. Unless it `learns`, the explorer chooses at random."""
    episodes: list[Episode] = []
    arm, epoch = explorer.ground.arm, explorer.ground.epoch
    ticks, rest, fitted = arm.settings.ticks(EPISODE), arm.settings.ticks(REST), 0
    while True:
        states = []
        for left in range(ticks, 0, -1):
            state, verdict = watched(stack, epoch)
            states.append(state)
            stack.send(explorer.velocity(state, verdict) if left > rest else np.zeros(JOINTS))
        yield require_motion(stack, states)
        episodes.append(states)
        if learns and len(episodes) >= GROWTH * fitted:
            explorer.model = WorldModel(quick_ensemble(arm, episodes), arm.actuator, "quick").in_mode_of(arm)
            fitted = len(episodes)
            stack.skip()
