"""The planner's services and actions."""

from pathlib import Path
from typing import Any

from rclpy.action.server import ServerGoalHandle
from surehand_msgs.action import FollowTrajectory, MoveTo, Play
from surehand_msgs.srv import LoadModel, Plan, SelectSource

from surehand.errors import InputError
from surehand.models.pushed_store import load_object_models
from surehand.planning.moves import Move
from surehand.planning.planner import Planner
from surehand.planning.references import Timetable
from surehand_ros.frames import Frames
from surehand_ros.priority import workers
from surehand_ros.requests import answering, read_goal, read_state, read_trajectory, trajectory
from surehand_ros.stage import Stage
from surehand_ros.wire import to_message

LONGEST = 1e300  # s; any more cannot be counted in ticks


class Requests:
    def __init__(self, node: Stage, planner: Planner, frames: Frames) -> None:
        self.query_worker = workers()
        self._node, self._arm, self._planner, self._frames = node, node.arm, planner, frames
        node.create_service(Plan, "planner/plan", self._on_plan, callback_group=node.waiting)
        node.create_service(SelectSource, "planner/select_source", self._on_select_source)
        node.create_service(
            LoadModel, "planner/load_object_models", self._on_object_models, callback_group=node.waiting
        )
        node.serve_action(Play, "planner/play", self._on_play)
        node.serve_action(FollowTrajectory, "planner/follow_trajectory", self._on_trajectory)
        node.serve_action(MoveTo, "planner/move_to", self._on_move)

    def _on_select_source(self, request: SelectSource.Request, response: SelectSource.Response) -> Any:
        with answering(response):
            self._planner.select_source(request.source)
        return response

    async def _on_plan(self, request: Plan.Request, response: Plan.Response) -> Plan.Response:
        arm, planner, space = self._arm, self._planner, self._planner.space
        with answering(response):
            goal, state = read_goal(arm, self._frames, request.goal), read_state(arm, request.state, planner.state)
            cap = planner.verdict.speed_cap if planner.verdict else None

            def fill() -> None:
                answer = planner.query.plan(goal, state, space, cap)
                response.first_action, response.reaches_goal = answer.first_action, answer.reaches_goal
                response.trajectory = trajectory(arm, answer.prediction.mean, arm.settings.period)
                response.route = trajectory(arm, answer.route)
                response.cost_names, response.cost_values = list(answer.cost_terms), list(answer.cost_terms.values())
                to_message(answer.prediction, response.prediction)

            await self._node.off_tick(fill, self.query_worker)
        return response

    async def _on_move(self, handle: ServerGoalHandle, result: MoveTo.Result) -> None:
        timeout = _duration("timeout", handle.request.timeout) if handle.request.timeout else None
        move = self._planner.move(read_goal(self._arm, self._frames, handle.request.goal), timeout)

        def feedback() -> MoveTo.Feedback:
            return _with_errors(MoveTo.Feedback(progress=float(move.progress)), move)

        await self._node.see_through(move, handle, result, lambda: self._planner.cancel(move), feedback)
        _with_errors(result, move)

    async def _on_play(self, handle: ServerGoalHandle, result: Play.Result) -> None:
        if not handle.request.object:
            raise InputError("object: name the one to play with")
        move = self._planner.play(handle.request.object, _duration("seconds", handle.request.seconds))
        await self._node.see_through(
            move, handle, result, lambda: self._planner.cancel(move), lambda: Play.Feedback(progress=move.progress)
        )

    async def _on_object_models(self, request: LoadModel.Request, response: LoadModel.Response) -> Any:
        with answering(response):
            models = await self._node.off_tick(lambda: load_object_models(self._arm.settings, Path(request.folder)))
            self._planner.object_models |= models
        return response

    async def _on_trajectory(self, handle: ServerGoalHandle, result: FollowTrajectory.Result) -> None:
        request, node, verdict = handle.request, self._node, self._planner.require_gate()[1]
        given = request.trajectory, request.multi_dof_trajectory, request.path_tolerance
        path = await node.off_tick(lambda: read_trajectory(self._arm, *given))
        if self._planner.require_gate()[1].epoch != verdict.epoch:
            raise InputError("the arm was stopped while the trajectory was being read")
        move = self._planner.follow_trajectory(path)

        def feedback() -> FollowTrajectory.Feedback:
            message = FollowTrajectory.Feedback(joint_names=self._arm.joint_names, progress=float(move.progress))
            if isinstance(move.reference, Timetable) and (state := self._planner.state):
                message.desired.positions, message.actual.positions = (
                    move.reference.due.tolist(),
                    state.position.tolist(),
                )
                message.error.positions = (move.reference.due - state.position).tolist()
            return node.stamped(message)

        await node.see_through(move, handle, result, lambda: self._planner.cancel(move), feedback)


def _duration(field: str, seconds: float) -> float:
    if not 0 < seconds < LONGEST:
        raise InputError(f"{field}: expected a positive, finite number, got {seconds}")
    return seconds


def _with_errors(message: Any, move: Move) -> Any:
    message.position_error, message.orientation_error = move.error.position, move.error.orientation
    message.joint_error = move.error.joints
    return message
