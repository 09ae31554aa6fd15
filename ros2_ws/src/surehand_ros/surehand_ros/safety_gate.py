"""The safety-gate node."""

import time
from pathlib import Path
from typing import Any

from rclpy.action.server import ServerGoalHandle
from std_srvs.srv import Trigger
from surehand_msgs.action import GripperCommand
from surehand_msgs.srv import AdoptCalibration, LoadModel

from surehand.errors import ErrorCode, Outcome
from surehand.messages import ArmState, Command, Forecast, Reason, Verdict
from surehand.safety.calibration import CALIBRATION, Calibration, load_calibration
from surehand.safety.gate import Gate
from surehand.safety.hand import GripMove, HandGoal
from surehand.scene.tasks import load_scene
from surehand_ros import topics
from surehand_ros.kept_latch import KeptLatch
from surehand_ros.priority import Rank
from surehand_ros.requests import answering
from surehand_ros.scene_service import SceneService
from surehand_ros.stage import Stage, run

RECOVERY_TIME = 5.0  # s
BLOCKING = (Reason.UNCALIBRATED, Reason.STALE_SCENE)


class GateNode(Stage):
    rank = Rank.SAFETY

    def __init__(self) -> None:
        super().__init__("safety_gate")
        self._gate = Gate(self.arm, load_scene(self.settings), load_calibration(self.settings))
        self._waiting: Forecast | None = None  # it may overtake its state, which comes on another topic
        self._blockage = ""  # why the arm cannot move until someone acts
        self._vetoes = self._stop_requests = 0
        self._command = self.publisher(Command, topics.COMMAND)
        self._verdict = self.publisher(Verdict, topics.VERDICT)
        self.subscribe(ArmState, topics.STATE, self._on_state, topics.EVERY)
        self.subscribe(Forecast, topics.FORECAST, self._on_forecast, topics.NEWEST)
        self._scene = SceneService(self, self._gate)
        self._latch = KeptLatch(self, self._gate)
        self.serve_action(GripperCommand, "gripper/command", self._on_grip)
        self._recover = self.create_client(Trigger, "driver/recover", callback_group=self.waiting)
        self.create_service(Trigger, "safety_gate/stop", self._on_stop)
        self.create_service(Trigger, "safety_gate/reset", self._on_reset, callback_group=self.waiting)
        self.create_service(AdoptCalibration, "safety_gate/adopt_calibration", self._on_adopt)
        self.create_service(LoadModel, "safety_gate/load_model", self._on_load_model, callback_group=self.waiting)

    def poll(self, now: float) -> float:
        self._gate.poll(now)
        self._scene.share()
        self._latch.share()
        return self.settings.period

    def _on_state(self, state: ArmState) -> None:
        if not (self._scene.settled and self._latch.settled):
            return
        if missed := self._gate.observe(state, time.monotonic()):
            self._announce(missed)
        if self._waiting:
            self._on_forecast(self._waiting)

    def _on_forecast(self, forecast: Forecast) -> None:
        began, self._waiting = time.monotonic(), forecast
        if decision := self._gate.decide(forecast, began, self._command):
            verdict, self._waiting = decision[0], None
            self._scene.planner_revision = forecast.proposal.scene
            self.health.served(verdict.session, verdict.tick, began)
            self._announce(verdict)

    def _announce(self, verdict: Verdict) -> None:
        self._verdict(verdict)
        self._vetoes += not verdict.admitted
        if verdict.reason != Reason.STALE:  # a late tick says nothing of the cause
            blockage = verdict.detail if verdict.latched or verdict.reason in BLOCKING else ""
            if blockage and blockage != self._blockage:
                self.get_logger().error(f"{verdict.reason}: {blockage}")
            self._blockage = blockage

    def _on_stop(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._gate.stop()
        self._stop_requests += 1
        return Trigger.Response(success=True, message="stopped until safety_gate/reset")

    async def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        gate, stop_requests = self._gate, self._stop_requests
        if not self._latch.settled:
            return Trigger.Response(success=False, message="the driver, which keeps the latch, has not been heard yet")
        if gate.state and gate.state.fault:
            call, deadline = self._recover.call_async(Trigger.Request()), time.monotonic() + RECOVERY_TIME
            await self.until(lambda: call.done() or time.monotonic() > deadline)
            if call.done() and call.result().success:
                await self.until(lambda: not (gate.state and gate.state.fault) or time.monotonic() > deadline)
            self._recover.remove_pending_request(call)
        refusal = gate.reset() if stop_requests == self._stop_requests else "a stop was asked for meanwhile"
        # Answer once the planner has been told, so that a goal sent straight afterwards is not taken for an old one.
        heard = time.monotonic() + 3 * self.settings.period
        await self.until(lambda: time.monotonic() > heard)
        return Trigger.Response(success=not refusal, message=refusal or "cleared; the arm waits for a new move")

    async def _on_grip(self, handle: ServerGoalHandle, result: GripperCommand.Result) -> None:
        command = handle.request.command
        move = self._gate.grip(
            HandGoal.parse({"position": command.position, "max_effort": command.max_effort}, "command")
        )

        def cancel() -> None:
            self._gate.hand.halt(Outcome(ErrorCode.CANCELED, "canceled"))

        await self.see_through(move, handle, result, cancel, lambda: _with_fingers(GripperCommand.Feedback(), move))
        _with_fingers(result, move).held = move.held
        await self._scene.until_the_planner_has_it()

    def end_goals(self, outcome: Outcome) -> None:
        self._gate.hand.halt(outcome)

    def _on_adopt(self, request: AdoptCalibration.Request, response: AdoptCalibration.Response) -> Any:
        with answering(response):
            self._gate.adopt(Calibration.parse_json(request.calibration, "calibration"), request.trial)
        return response

    async def _on_load_model(self, request: LoadModel.Request, response: LoadModel.Response) -> Any:
        with answering(response):
            self._gate.trust.stage(await self.off_tick(lambda: Calibration.read(Path(request.folder) / CALIBRATION)))
        return response

    def status(self) -> tuple[str, dict[str, Any]]:
        trust, latch, state = self._gate.trust, self._gate.latch, self._gate.state
        if lost := self._gate.scene.lost_object(state) if state else "":
            self.get_logger().warning(f"{lost}; the object counts as where it last was", throttle_duration_sec=10.0)
        figures = {
            "bound_miss_rate": f"{trust.adaptation.miss_rate:.4f}",
            "multiplier": f"{trust.adaptation.multiplier:.2f}",
            "vetoes": self._vetoes,
            "commissioning": trust.commissioning,
            "lost_object": lost,
        }
        return latch.detail if latch else self._blockage, figures


def _with_fingers(message: Any, move: GripMove) -> Any:
    message.position, message.stalled, message.reached_goal = move.hand.width, move.hand.grasping, move.reached_goal
    message.effort = move.grip.force * move.hand.grasping
    return message


def main() -> int:
    return run(GateNode)
