"""Collects training data in rounds: explore, rest, and fit a belief that steers the next round."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from surehand.learning.commission import Driven, require_motion, watched
from surehand.learning.episodes import Episode
from surehand.learning.explorer import Explorer
from surehand.learning.regression import fit_belief
from surehand.learning.transitions import LEAST_TRANSITIONS
from surehand.messages import JOINTS

FIRST_EPISODE, LONGEST_EPISODE, REST = 1.5, 12.0, 0.3  # s; each is twice as long as all before it, and ends at rest
GROWTH = 1.2  # of the data, from one fit to the next
LEAST_DOUBT = 0.1  # the data so far cannot rule out what it has not shown


class Patient(Driven, Protocol):
    """A stack that can be left at rest for a while."""

    def skip(self) -> None:
        """Drop the ticks that have gone by unread."""


def explorations(stack: Patient, explorer: Explorer, learns: bool = True) -> Iterator[Episode]:
    """Endless episodes, each from rest to rest. Unless it `learns`, the explorer chooses at random."""
    episodes: list[Episode] = []
    arm, epoch = explorer.ground.arm, explorer.ground.epoch
    ticks, collected, fitted = arm.settings.ticks, 0, 0
    shortest = max(ticks(FIRST_EPISODE), LEAST_TRANSITIONS * 3 // 2)  # some states may be lost
    while True:
        states = []
        for left in range(max(min(2 * collected, ticks(LONGEST_EPISODE)), shortest), 0, -1):
            state, verdict = watched(stack, epoch)
            states.append(state)
            stack.send(explorer.velocity(state, verdict) if left > ticks(REST) else np.zeros(JOINTS))
        yield require_motion(stack, states)
        episodes.append(states)
        collected += len(states)
        if learns and collected >= GROWTH * fitted:
            explorer.believe(fit_belief(arm, episodes, LEAST_DOUBT))
            fitted = collected
            stack.skip()
