"""The planner node."""

import os
import time
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from surehand_msgs import msg
from surehand_msgs.srv import LoadModel

from surehand.errors import InputError, Outcome
from surehand.messages import DRAWING_PERIOD, ArmState, Proposal, Reason, Verdict
from surehand.models.store import load_model
from surehand.planning.intent import intent_of
from surehand.planning.planner import Planner
from surehand.runtime.swap import load_calibrated
from surehand.scene.layout import Layout, cloud_shapes
from surehand.scene.tasks import load_scene
from surehand.settings import Settings
from surehand_ros import topics
from surehand_ros.frames import Frames
from surehand_ros.intents import intent_message
from surehand_ros.planner_requests import Requests
from surehand_ros.planner_streams import Streams
from surehand_ros.priority import Rank, workers
from surehand_ros.requests import answering
from surehand_ros.scene_messages import read_voxels
from surehand_ros.stage import Stage, run

LIVE_PARAMETERS = ("planner.weights.", "planner.iterations", "planner.optimizer", "planner.bonus")
LIVE_ON_CPU = ("planner.samples", "planner.horizon")  # a GPU would compile and record its kernels in a tick


class PlannerNode(Stage):
    rank = Rank.PLANNER

    def __init__(self) -> None:
        super().__init__("planner")
        os.environ.setdefault("MKL_NUM_THREADS", "1")  # torch's, should a user's cost or model bring it
        self._guide_workers = workers(2)
        self._planner = Planner(self.arm, load_scene(self.settings), load_model(self.arm), self._guide_workers)
        self._frames = Frames(self, self.arm.base_frame)
        self._streams: Streams | None = None
        self._requests: Requests | None = None
        self._publish = self.publisher(Proposal, topics.PROPOSAL)
        self._intent = self.create_publisher(msg.Intent, topics.INTENT, topics.PUBLISHED)
        self.subscribe(Verdict, topics.VERDICT, self._on_verdict, topics.EVERY)
        self.subscribe(ArmState, topics.STATE, self._on_state, topics.NEWEST)
        self.on_world(topics.SCENE, lambda world: Layout(world, self.settings.workspace), self._on_layout)
        self.create_subscription(msg.Voxels, topics.VOXELS, self._on_voxels, topics.LATCHED)
        self.create_service(LoadModel, "planner/load_model", self._on_load_model, callback_group=self.waiting)
        self.add_on_set_parameters_callback(self._on_parameters)

    @staticmethod
    def is_live(parameter: str, settings: Settings) -> bool:
        return parameter.startswith(LIVE_PARAMETERS) or (parameter in LIVE_ON_CPU and settings.device == "cpu")

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self.settings = self.settings.override({each.name: each.value for each in parameters})
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._planner.pilot.search.tune(self.settings.planner)
        if self._requests:
            self._requests.query_worker.submit(self._planner.query.search.tune, self.settings.planner)
        else:
            self._planner.query.search.tune(self.settings.planner)
        return SetParametersResult(successful=True)

    async def _on_load_model(self, request: LoadModel.Request, response: LoadModel.Response) -> Any:
        def prepare() -> Any:
            searchers = self._planner.prepare(load_calibrated(self.arm, Path(request.folder))[0])
            for each in searchers:
                each.search.tune(self.settings.planner)
            return searchers

        with answering(response):
            self._planner.pilot, self._planner.query = await self.off_tick(prepare)
        return response

    def _on_layout(self, layout: Layout) -> None:
        self._planner.space = self._planner.space.but(layout=layout)

    def _on_voxels(self, message: msg.Voxels) -> None:
        self._planner.space = self._planner.space.but(cloud=cloud_shapes(read_voxels(message)))

    def poll(self, now: float) -> float:
        self._planner.poll(now)
        if self._streams:
            self._streams.report_failures()
        return self.settings.period

    def _on_verdict(self, verdict: Verdict) -> None:
        self._planner.hear(verdict, time.monotonic())
        # A verdict ends a tick, so this is when the planner has most time to spare.
        if verdict.tick % self.settings.ticks(DRAWING_PERIOD) == 0 and self._intent.get_subscription_count():
            self._intent.publish(self.stamped(intent_message(intent_of(self._planner))))
        # The users' interfaces appear only once a tick has gone round, so that a client that finds them can use them.
        if not self._requests and self._planner.state and verdict.reason != Reason.STALE:
            self._streams = Streams(self, self._planner, self._frames)
            self._requests = Requests(self, self._planner, self._frames)
            self.get_logger().info(f"ready: {self.arm.name} on {self.settings.backend}")

    def _on_state(self, state: ArmState) -> None:
        began = time.monotonic()
        allowed = self.settings.planner.deadline * self.settings.period
        self._publish(self._planner.propose(state, began, began + allowed))
        with self.priority.lowered(Rank.LATE_SEARCH):
            self._planner.pilot.catch_up(time.monotonic() + allowed)
        self.health.served(state.session, state.tick, began)

    def status(self) -> tuple[str, dict[str, Any]]:
        return "", {"source": self._planner.source, "moving": bool(self._planner.active)}

    def end_goals(self, outcome: Outcome) -> None:
        self._planner.end_all(outcome)

    def close(self) -> None:
        self._guide_workers.shutdown(cancel_futures=True)
        if self._requests:
            self._requests.query_worker.shutdown(cancel_futures=True)


def main() -> int:
    return run(PlannerNode)
