"""A node that follows the stack for an artist. It gives way to the stages, and listens only while asked to."""

import time
from typing import Any

from surehand_msgs import msg

from surehand.messages import DRAWING_PERIOD, ArmState, Forecast, Intent, Verdict
from surehand.scene.world import World
from surehand.viewing.artist import Artist
from surehand.viewing.shapes import Drawing
from surehand_ros import topics
from surehand_ros.executor import EachTick
from surehand_ros.health import Health
from surehand_ros.intents import read_intent
from surehand_ros.priority import give_way
from surehand_ros.scene_messages import read_voxels
from surehand_ros.stage import Stage

KEPT_TICKS = 20
SILENCE = 1.0  # s


class Watcher(Stage):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        give_way()
        self.health = Health(self.get_fully_qualified_name(), self.arm.name, rate=0.0)  # it owes no tick
        self.artist = Artist(self.arm)
        self._listening: list[Any] = []
        self._states: dict[int, ArmState] = {}
        self._forecasts: dict[int, Forecast] = {}
        self._verdicts: list[Verdict] = []
        self._heard = self._intended = 0.0
        self.chores.add(self.draw, DRAWING_PERIOD, time.monotonic())

    def draw(self) -> None:
        """Called just after a verdict if there are any, so in the gap before the next tick."""
        raise NotImplementedError

    def progress(self) -> float:
        return self._heard

    def listen(self, wanted: bool) -> None:
        """With no subscription here, the stages send and prepare nothing for it."""
        if wanted and not self._listening:
            ticking = [
                (ArmState, topics.STATE, lambda each: _keep(self._states, each.tick, each)),
                (Forecast, topics.FORECAST, lambda each: _keep(self._forecasts, each.proposal.tick, each)),
                (Verdict, topics.VERDICT, self._on_verdict),
            ]
            others = [
                (msg.Intent, topics.INTENT, self._on_intent, topics.NEWEST),
                (msg.Scene, topics.SCENE, self._on_scene, topics.LATCHED),
                (msg.Voxels, topics.VOXELS, self._on_voxels, topics.LATCHED),
            ]
            self._listening = [self.subscribe(*each, topics.EVERY) for each in ticking]
            self._listening += [self.create_subscription(*each, callback_group=EachTick()) for each in others]
        while self._listening and not wanted:
            self.destroy_subscription(self._listening.pop())

    def drawing(self) -> Drawing | None:
        """Pairs the ticks up only now, since a verdict may overtake its state and its forecast."""
        verdicts, self._verdicts = self._verdicts, []
        for verdict in verdicts:
            if (state := self._states.get(verdict.tick)) and state.session == verdict.session:
                self.artist.hear(state, verdict, self._forecasts.get(verdict.tick))
        if time.monotonic() - self._intended > SILENCE:
            self.artist.intent = Intent()
        return self.artist.draw(silent=time.monotonic() - self._heard > SILENCE)

    def _on_verdict(self, verdict: Verdict) -> None:
        self._verdicts.append(verdict)
        self._heard = time.monotonic()

    def _on_intent(self, message: msg.Intent) -> None:
        self.artist.intent, self._intended = read_intent(message), time.monotonic()

    def _on_scene(self, message: msg.Scene) -> None:
        self.artist.world = World.parse_json(message.world, topics.SCENE)

    def _on_voxels(self, message: msg.Voxels) -> None:
        self.artist.cloud = read_voxels(message)


def _keep(recent: dict[int, Any], tick: int, message: Any) -> None:
    recent[tick] = message
    if len(recent) > KEPT_TICKS:
        del recent[next(iter(recent))]
