"""The planner node: the plan service, the move action and the streams."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from sensor_msgs.msg import JointState
from surehand_msgs.action import MoveTo
from surehand_msgs.srv import Plan, SelectSource

from surehand.errors import ErrorCode, InputError
from surehand.messages import ArmState, Proposal, Verdict
from surehand.models.store import load_model
from surehand.planning.moves import Move, Outcome
from surehand.planning.planner import Planner
from surehand.scene.goals import Goal
from surehand.scene.tasks import DEFAULT_TIMEOUT, load_scene
from surehand_ros import topics
from surehand_ros.requests import answering, pose_fields, read_goal, read_state, trajectory
from surehand_ros.stage import Stage, run
from surehand_ros.wire import to_message

FEEDBACK_PERIOD = 0.1  # s
WORKER_NICENESS = 10


def _workers(count: int) -> ThreadPoolExecutor:
    """Threads that give way to the ticks."""
    return ThreadPoolExecutor(count, initializer=lambda: os.nice(WORKER_NICENESS))


class PlannerNode(Stage):
    def __init__(self) -> None:
        super().__init__("planner")
        torch.set_num_threads(1)
        self._guide_workers, self._query_worker = _workers(2), _workers(1)
        self._planner = Planner(self.arm, load_scene(self.settings), load_model(self.arm), self._guide_workers)
        self._serving = False
        self._streamed: list[Move] = []
        self._refused_inputs = 0
        self._publish = self.publisher(Proposal, topics.PROPOSAL)
        self.subscribe(Verdict, topics.VERDICT, self._on_verdict, topics.EVERY)
        self.subscribe(ArmState, topics.STATE, self._on_state, topics.NEWEST)

    def _serve(self) -> None:
        """Offer the users' interfaces. They appear only now, so that a client that finds them can use them."""
        self._serving, waiting = True, ReentrantCallbackGroup()
        self._stream(PoseStamped, "planner/goal_pose", self._on_goal_pose)
        self._stream(JointState, "policy/joint_velocity", self._on_joint_velocity)
        self.create_service(Plan, "planner/plan", self._on_plan, callback_group=waiting)
        self.create_service(SelectSource, "planner/select_source", self._on_select_source, callback_group=waiting)
        accept = CancelResponse.ACCEPT
        ActionServer(
            self, MoveTo, "planner/move_to", self._on_move, callback_group=waiting, cancel_callback=lambda _: accept
        )
        self.get_logger().info(f"ready: {self.arm.name} on {self.settings.backend}")

    def _stream(self, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        def receive(message: Any) -> None:
            try:
                callback(message)
            except InputError as error:
                self._refuse(topic, str(error))

        self.create_subscription(kind, topic, receive, topics.NEWEST)

    def _refuse(self, topic: str, cause: str) -> None:
        self._refused_inputs += 1
        self.get_logger().error(f"{topic}: {cause}", throttle_duration_sec=0.5)

    def poll(self, now: float) -> float:
        self._planner.poll(now)
        for move in self._streamed:
            if move.outcome and move.outcome.code not in (ErrorCode.SUCCESS, ErrorCode.PREEMPTED):
                self._refuse("planner/goal_pose", move.outcome.message)
        self._streamed = [move for move in self._streamed if move.outcome is None]
        return self.settings.period

    def _on_verdict(self, verdict: Verdict) -> None:
        self._planner.hear(verdict, time.monotonic())
        if not self._serving and self._planner.state and verdict.reason != "stale":
            self._serve()

    def _on_state(self, state: ArmState) -> None:
        began = time.monotonic()
        self._publish(
            self._planner.propose(state, began, began + self.settings.planner.deadline * self.settings.period)
        )
        self.health.served(state.session, state.tick, began)

    def _on_goal_pose(self, pose: PoseStamped) -> None:
        if move := self._planner.follow(Goal.parse(pose_fields(self.arm, pose))):
            self._streamed.append(move)

    def _on_joint_velocity(self, message: JointState) -> None:
        self._planner.drop_policy()  # a sender that has gone wrong is not followed meanwhile
        self._planner.policy(self.arm.in_joint_order(message.name, message.velocity, "velocity"), time.monotonic())

    async def _on_select_source(self, request: SelectSource.Request, response: SelectSource.Response) -> Any:
        with answering(response):
            self._planner.select_source(request.source)
        return response

    async def _on_plan(self, request: Plan.Request, response: Plan.Response) -> Plan.Response:
        planner = self._planner
        with answering(response):
            goal, state = read_goal(self.arm, request.goal), read_state(self.arm, request.state, planner.state)
            cap = planner.verdict.speed_cap if planner.verdict else None
            answer = await self.result_of(self._query_worker.submit(planner.query.plan, goal, state, cap))
            response.first_action, response.reaches_goal = answer.first_action, answer.reaches_goal
            response.trajectory = trajectory(self.arm, answer.prediction.mean, self.settings.period)
            response.route = trajectory(self.arm, answer.route)
            response.cost_names, response.cost_values = list(answer.cost_terms), list(answer.cost_terms.values())
            to_message(answer.prediction, response.prediction)
        return response

    async def _on_move(self, handle: ServerGoalHandle) -> MoveTo.Result:
        result = MoveTo.Result()
        with answering(result):
            timeout = handle.request.timeout or DEFAULT_TIMEOUT
            if not 0 < timeout < math.inf:
                raise InputError(f"timeout: expected a positive, finite number, got {timeout}")
            move = self._planner.move(read_goal(self.arm, handle.request.goal), timeout)
            outcome = await self._see_through(move, handle)
            _with_errors(result, move).error_code, result.error_msg = int(outcome.code), outcome.message
        if result.error_code == ErrorCode.SUCCESS:
            handle.succeed()
        elif result.error_code == ErrorCode.CANCELED:
            handle.canceled()
        else:
            handle.abort()
        return result

    async def _see_through(self, move: Move, handle: ServerGoalHandle) -> Outcome:
        def needs_attention() -> bool:
            return bool(move.outcome) or time.monotonic() > due or (handle.is_cancel_requested and not move.ending)

        while move.outcome is None:
            due = time.monotonic() + FEEDBACK_PERIOD
            await self.until(needs_attention)
            if handle.is_cancel_requested:
                self._planner.cancel(move)
            if move.ticks:
                handle.publish_feedback(_with_errors(MoveTo.Feedback(progress=move.progress), move))
        return move.outcome

    def status(self) -> tuple[str, dict[str, Any]]:
        planner = self._planner
        return "", {"source": planner.source, "moving": bool(planner.active), "refused_inputs": self._refused_inputs}

    def close(self) -> None:
        self._planner.end_all(Outcome(ErrorCode.STOPPED, "the planner is shutting down"))
        for _ in range(5):  # lets the results of the ended goals out
            self.spin_once()
        self._guide_workers.shutdown(cancel_futures=True)
        self._query_worker.shutdown(cancel_futures=True)


def _with_errors(message: Any, move: Move) -> Any:
    error = move.error
    message.position_error, message.orientation_error, message.joint_error = (
        error.position,
        error.orientation,
        error.joints,
    )
    return message


def main() -> int:
    return run(PlannerNode)
