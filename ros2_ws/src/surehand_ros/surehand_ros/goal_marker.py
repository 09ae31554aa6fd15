"""The draggable goal. It speaks the protocol of interactive_markers, which the ROS wheels lack."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped, Quaternion
from rcl_interfaces.srv import GetParameters
from rclpy.action import ActionClient
from std_srvs.srv import Trigger
from surehand_msgs import msg
from surehand_msgs.action import MoveTo
from visualization_msgs.msg import InteractiveMarker, InteractiveMarkerUpdate, MenuEntry
from visualization_msgs.msg import InteractiveMarkerControl as Control
from visualization_msgs.msg import InteractiveMarkerFeedback as Feedback
from visualization_msgs.srv import GetInteractiveMarkers

from surehand.errors import ErrorCode, InputError
from surehand.messages import Array
from surehand.robot.tcp import tcp_numbers
from surehand.scene.goals import Goal
from surehand.viewing.shapes import Ball
from surehand_ros import topics
from surehand_ros.client import pose
from surehand_ros.frames import Frames
from surehand_ros.markers import marker_of
from surehand_ros.requests import pose_fields
from surehand_ros.watcher import Watcher

NAME = "goal"
MENU = MOVE, STOP, RESET, RETURN = "Move here", "Stop", "Reset the gate", "Put the marker on the hand"
SIZE = 0.2  # m
QUEUE = 100  # RViz starts afresh if it misses an update


class GoalMarker:
    """Letting go of it moves a simulated arm. A real one moves only on the menu's `Move here`."""

    def __init__(self, node: Watcher) -> None:
        self._node, self._frames = node, Frames(node, node.arm.base_frame)
        self._marker: InteractiveMarker | None = None  # until it is known where the hand is
        self._hand: Array | None = None
        self._sequence = self._moves = 0
        self._dragged = False
        self._updates = node.create_publisher(InteractiveMarkerUpdate, f"{topics.GOAL_MARKER}/update", QUEUE)
        node.create_service(GetInteractiveMarkers, f"{topics.GOAL_MARKER}/get_interactive_markers", self._on_get)
        node.create_subscription(
            Feedback, f"{topics.GOAL_MARKER}/feedback", self._on_feedback, QUEUE, callback_group=node.waiting
        )
        self._move = ActionClient(node, MoveTo, "planner/move_to", callback_group=node.waiting)
        self._driver = node.create_client(GetParameters, "driver/get_parameters", callback_group=node.waiting)
        self._gate = {
            entry: node.create_client(Trigger, f"safety_gate/{name}", callback_group=node.waiting)
            for entry, name in ((STOP, "stop"), (RESET, "reset"))
        }

    def follow_hand(self, position: Array) -> None:
        """Note the (7,) joint positions. The marker begins at the hand."""
        self._hand = position
        if self._marker is None:
            self._return_to_hand()

    def _return_to_hand(self) -> None:
        if self._hand is not None:
            numbers = tcp_numbers(self._node.arm, self._hand).tolist()
            self._place(pose(numbers[:3], numbers[3:]).pose)

    def _place(self, place: Pose) -> None:
        self._marker = _marker(self._node.arm.base_frame, place)
        self._sequence += 1
        self._updates.publish(
            InteractiveMarkerUpdate(seq_num=self._sequence, type=InteractiveMarkerUpdate.UPDATE, markers=[self._marker])
        )

    def _on_get(self, _: GetInteractiveMarkers.Request, response: GetInteractiveMarkers.Response) -> Any:
        response.sequence_number, response.markers = self._sequence, [self._marker] if self._marker else []
        return response

    async def _on_feedback(self, feedback: Feedback) -> None:
        if feedback.marker_name != NAME:
            return
        event, entry = feedback.event_type, dict(enumerate(MENU, start=1)).get(feedback.menu_entry_id)
        try:
            if event in (Feedback.MOUSE_DOWN, Feedback.POSE_UPDATE):
                self._dragged = event == Feedback.POSE_UPDATE
            elif event == Feedback.MOUSE_UP and self._dragged:
                self._dragged, target = False, self._take(feedback)
                if await self._is_simulated():
                    await self._go(target)
                else:
                    self._node.artist.note = f"to go there, right-click the marker and choose '{MOVE}'"
            elif event == Feedback.MENU_SELECT and entry == MOVE:
                await self._go(self._take(feedback))
            elif event == Feedback.MENU_SELECT and entry == RETURN:
                self._return_to_hand()
            elif event == Feedback.MENU_SELECT and entry:
                await self._tell_gate(entry)
        except InputError as error:
            self._node.artist.note = str(error)
            self._node.refuse(topics.GOAL_MARKER, str(error))

    def _take(self, feedback: Feedback) -> PoseStamped:
        """Keep the marker where the user left it, and return that pose in the base frame."""
        given = PoseStamped(header=feedback.header, pose=feedback.pose)
        goal = Goal.parse(pose_fields(self._frames, given))
        assert goal.position and goal.orientation
        self._place((target := pose(goal.position, goal.orientation)).pose)
        return target

    async def _is_simulated(self) -> bool:
        """The driver is asked each time: this node may have other settings, or have outlived a simulator."""
        if not self._driver.service_is_ready():
            return False
        answer = await self._driver.call_async(GetParameters.Request(names=["backend"]))
        return [value.string_value for value in answer.values] == ["pybullet"]

    async def _go(self, target: PoseStamped) -> None:
        if not self._move.server_is_ready():
            raise InputError("the planner is not running")
        self._moves = move = self._moves + 1
        self._node.artist.note = ""
        handle = await self._move.send_goal_async(MoveTo.Goal(goal=msg.Goal(kind=msg.Goal.POSE, pose=target)))
        result = (await handle.get_result_async()).result
        if result.error_code and move == self._moves:
            self._node.artist.note = f"{ErrorCode(result.error_code).name}: {result.error_msg}"

    async def _tell_gate(self, entry: str) -> None:
        if not self._gate[entry].service_is_ready():
            raise InputError("the gate is not running")
        answer = await self._gate[entry].call_async(Trigger.Request())
        self._node.artist.note = "" if answer.success else answer.message


def _marker(frame: str, place: Pose) -> InteractiveMarker:
    """A ball to drag, and an arrow and a ring for each axis, which RViz draws by itself."""
    ball = marker_of(Ball(np.zeros(3), 0.03, (1.0, 0.7, 0.1, 0.6)))
    controls = [Control(name="drag", interaction_mode=Control.MOVE_3D, always_visible=True, markers=[ball])]
    half = math.sqrt(0.5)
    for axis, turn in (("x", {"x": half}), ("y", {"z": half}), ("z", {"y": half})):  # a control acts along its own x
        for verb, mode in (("move", Control.MOVE_AXIS), ("turn", Control.ROTATE_AXIS)):
            controls.append(
                Control(name=f"{verb}_{axis}", interaction_mode=mode, orientation=Quaternion(w=half, **turn))
            )
    menu = [MenuEntry(id=number, title=title) for number, title in enumerate(MENU, start=1)]
    marker = InteractiveMarker(name=NAME, pose=place, scale=SIZE, controls=controls, menu_entries=menu)
    marker.header.frame_id = frame
    return marker
