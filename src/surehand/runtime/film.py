"""Collects the drawings of a lockstep run."""

from surehand.messages import DRAWING_PERIOD
from surehand.planning.intent import intent_of
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.viewing.artist import Artist
from surehand.viewing.shapes import Drawing


class Film:
    def __init__(self, stack: Lockstep) -> None:
        settings = stack.arm.settings
        self.drawings: list[Drawing] = []
        self._stack, self._artist, self._every = stack, Artist(stack.arm), settings.ticks(DRAWING_PERIOD)
        self.period = self._every * settings.period  # s between drawings

    def add(self, tick: Tick) -> None:
        """Call it right after each tick."""
        artist = self._artist
        artist.hear(tick.state, tick.verdict, tick.forecast)
        if not self.drawings or tick.state.tick % self._every == 0:
            artist.world, artist.intent = self._stack.gate.scene.world, intent_of(self._stack.planner)
            drawing = artist.draw()
            assert drawing
            self.drawings.append(drawing)
