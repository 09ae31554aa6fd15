"""The state-estimator node."""

import time
from typing import Any

from surehand.estimation.estimator import Estimator
from surehand.messages import ArmState, Measurement
from surehand.scene.layout import Layout
from surehand_ros import topics
from surehand_ros.cloud_input import CloudInput
from surehand_ros.object_topics import ObjectInput
from surehand_ros.priority import Rank
from surehand_ros.stage import Stage, run


class EstimatorNode(Stage):
    rank = Rank.MODELS

    def __init__(self) -> None:
        super().__init__("state_estimator")
        self._estimator = Estimator(self.arm)
        self._publish = self.publisher(ArmState, topics.STATE)
        self.subscribe(Measurement, topics.MEASUREMENT, self._on_measurement, topics.EVERY)
        self._clouds = CloudInput(self)
        self._objects = ObjectInput(self, self._estimator.objects)
        self.on_world(topics.SCENE, lambda world: Layout(world, self.settings.workspace), self._on_layout)
        self.chores.add(self._clouds.match_publishers, 0.25, time.monotonic())

    def _on_layout(self, layout: Layout) -> None:
        if layout.world.held != self._clouds.space.world.held:
            self._estimator.set_held(layout.world.held)
        self._objects.set_scene(layout.world)
        self._clouds.space = self._clouds.space.but(layout=layout)

    def _on_measurement(self, measurement: Measurement) -> None:
        began = time.monotonic()
        if state := self._estimator.update(measurement):
            self._publish(state)
            self._objects.ticked = began
            self._clouds.states.append(state)
            self.health.served(state.session, state.tick, began)

    def status(self) -> tuple[str, dict[str, Any]]:
        return "", {"dropped_samples": self._estimator.dropped}


def main() -> int:
    return run(EstimatorNode)
