"""The world-model node."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from surehand_msgs.msg import ActiveModel
from surehand_msgs.srv import LoadModel, Predict

from surehand.errors import InputError
from surehand.messages import ArmState, Forecast, Proposal
from surehand.models.ensemble import state_blocks
from surehand.models.forecaster import Forecaster
from surehand.models.store import load_model, model_folder
from surehand.runtime.swap import load_calibrated
from surehand_ros import topics
from surehand_ros.priority import Rank
from surehand_ros.requests import answering, read_state, read_velocity
from surehand_ros.stage import Stage, run
from surehand_ros.wire import to_message

MAX_PREDICTED_STEPS = 250  # more would hold up a tick


class WorldModelNode(Stage):
    rank = Rank.MODELS

    def __init__(self) -> None:
        super().__init__("world_model")
        self._forecaster = Forecaster(self.arm, load_model(self.arm))
        self._waiting: Proposal | None = None  # it may overtake its state, which comes on another topic
        self._publish = self.publisher(Forecast, topics.FORECAST)
        self.subscribe(ArmState, topics.STATE, self._on_state, topics.EVERY)
        self.subscribe(Proposal, topics.PROPOSAL, self._on_proposal, topics.NEWEST)
        self.create_service(Predict, "world_model/predict", self._on_predict)
        self.create_service(LoadModel, "world_model/load_model", self._on_load_model, callback_group=self.waiting)
        self._active = self.create_publisher(ActiveModel, topics.MODEL, topics.LATCHED)
        self._announce(model_folder(self.settings))

    async def _on_load_model(self, request: LoadModel.Request, response: LoadModel.Response) -> Any:
        with answering(response):
            model, _ = await self.off_tick(lambda: load_calibrated(self.arm, Path(request.folder)))
            self._forecaster.model = model
            self._announce(Path(request.folder))
        return response

    def _announce(self, folder: Path) -> None:
        self._active.publish(self.stamped(ActiveModel(hash=self._forecaster.model.hash, folder=str(folder.resolve()))))

    def _on_state(self, state: ArmState) -> None:
        self._forecaster.observe(state)
        if self._waiting:
            self._on_proposal(self._waiting)

    def _on_proposal(self, proposal: Proposal) -> None:
        began, self._waiting = time.monotonic(), proposal
        if forecast := self._forecaster.forecast(proposal):
            self._waiting = None
            self._publish(forecast)
            self.health.served(proposal.session, proposal.tick, began)

    def _on_predict(self, request: Predict.Request, response: Predict.Response) -> Predict.Response:
        model, names, points = self._forecaster.model, request.actions.joint_names, request.actions.points
        with answering(response):
            state = read_state(self.arm, request.state, self._forecaster.history.newest)
            if not 0 < len(points) <= MAX_PREDICTED_STEPS:
                raise InputError(f"actions.points: {len(points)} are given; expected 1 to {MAX_PREDICTED_STEPS}")
            actions = [
                read_velocity(self.arm, names, point.velocities, f"actions.points[{index}].velocities")
                for index, point in enumerate(points)
            ]
            response.model = model.hash
            to_message(model.predict(state_blocks(state), np.array(actions)), response.prediction)
        return response

    def status(self) -> tuple[str, dict[str, Any]]:
        return "", {"model": self._forecaster.model.hash}


def main() -> int:
    return run(WorldModelNode)
