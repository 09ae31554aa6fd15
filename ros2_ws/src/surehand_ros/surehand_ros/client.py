"""A small blocking client for a running stack."""

import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Self

import rclpy
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Transform, TwistStamped, Vector3
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from shape_msgs.msg import SolidPrimitive
from std_srvs.srv import Trigger
from surehand_msgs import msg
from surehand_msgs.action import FollowTrajectory, GripperCommand, MoveTo
from surehand_msgs.srv import Plan, SelectSource, UpdateScene
from trajectory_msgs.msg import JointTrajectoryPoint, MultiDOFJointTrajectoryPoint

from surehand.errors import ErrorCode
from surehand.messages import HAND_OPEN
from surehand_ros import topics
from surehand_ros.dds import without_direct_delivery
from surehand_ros.executor import TickExecutor
from surehand_ros.newest import Newest

Numbers = Sequence[float]

CANCEL_TIME = 0.3  # s for a goal to be accepted, and for its cancel to get out
SETTLING_PERIOD, SETTLING_LOOKS = 0.1, 20  # s for which the graph must stand still, and the most looks at it


class SurehandError(RuntimeError):
    """The stack refused a request, or ended it early."""

    def __init__(self, code: int, message: str) -> None:
        self.code = ErrorCode(code)
        super().__init__(code, message)  # so that it can be pickled

    def __str__(self) -> str:
        return f"{self.code.name}: {self.args[1]}"


def pose(position: Numbers, orientation: Numbers = (0, 0, 0, 1)) -> PoseStamped:
    """A pose in the base frame: metres, and a quaternion as x y z w."""
    point = Point(**dict(zip("xyz", map(float, position), strict=True)))
    turn = Quaternion(**dict(zip("xyzw", map(float, orientation), strict=True)))
    return PoseStamped(pose=Pose(position=point, orientation=turn))


def _vector(values: Numbers) -> Vector3:
    return Vector3(**dict(zip("xyz", map(float, values), strict=True)))


def _primitive(
    name: str,
    kind: int,
    dimensions: Numbers,
    position: Numbers,
    orientation: Numbers = (0, 0, 0, 1),
    velocity: Numbers = (0, 0, 0),
    mass: float = 0.0,
    tracked: bool = False,
) -> msg.Obstacle:
    shape = SolidPrimitive(type=kind, dimensions=[float(value) for value in dimensions])
    return msg.Obstacle(
        name=name,
        primitive=shape,
        pose=pose(position, orientation),
        velocity=_vector(velocity),
        mass=float(mass),
        tracked=tracked,
    )


def box(name: str, size: Numbers, position: Numbers, **options: Any) -> msg.Obstacle:
    """`options` are `orientation`, `velocity`, `mass` and `tracked`, as for the other shapes."""
    return _primitive(name, SolidPrimitive.BOX, size, position, **options)


def cylinder(name: str, height: float, radius: float, position: Numbers, **options: Any) -> msg.Obstacle:
    return _primitive(name, SolidPrimitive.CYLINDER, (height, radius), position, **options)


def sphere(name: str, radius: float, position: Numbers, **options: Any) -> msg.Obstacle:
    return _primitive(name, SolidPrimitive.SPHERE, (radius,), position, **options)


class Client:
    """It has a ROS context and a node of its own, and spins only inside its calls. Use it from one thread.

    A call raises SurehandError if the stack refuses or aborts it, or falls silent for `patience` seconds.
    """

    def __init__(self, namespace: str = "/", patience: float = 30.0, domain_id: int | None = None) -> None:
        os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        self.patience = patience
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, domain_id=domain_id, signal_handler_options=SignalHandlerOptions.NO)
        name = f"surehand_client_{secrets.token_hex(4)}"  # a process may hold several, and ROS wants names apart
        with without_direct_delivery():
            self.node = rclpy.create_node(name, namespace=namespace, context=self._context)
        self._executor = TickExecutor(self.node, self._context)
        self._heard = time.monotonic()
        self._services: dict[str, Any] = {}
        self._actions: dict[str, ActionClient] = {}
        self._joint_state = Newest(self.node, JointState, "joint_states")
        self._verdict = Newest(self.node, msg.Verdict, topics.VERDICT)
        self._goal_pose = self.node.create_publisher(PoseStamped, "planner/goal_pose", topics.NEWEST)
        self._twist = self.node.create_publisher(TwistStamped, "policy/twist", topics.NEWEST)
        self._velocity = self.node.create_publisher(JointState, "policy/joint_velocity", topics.NEWEST)

    @property
    def joint_state(self) -> JointState | None:
        return self._joint_state.message

    @property
    def verdict(self) -> msg.Verdict | None:
        return self._verdict.message

    def wait(self, condition: Callable[[], Any], what: str = "the stack") -> None:
        """Spin until a condition holds."""
        self._heard = time.monotonic()
        while not condition():
            if time.monotonic() - self._heard > self.patience:
                raise SurehandError(
                    ErrorCode.NOT_READY, f"waited {self.patience:g} s for {what}; is the stack running?"
                )
            self._executor.spin_once(timeout_sec=0.02)

    def sleep(self, seconds: float) -> None:
        """Spin for a while."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def wait_until_ready(self) -> None:
        self.wait(
            lambda: self._action(MoveTo, "planner/move_to").server_is_ready() and self.joint_state and self.verdict
        )

    @property
    def joint_names(self) -> list[str]:
        self.wait(lambda: self.joint_state, "joint_states")
        return list(self.joint_state.name[:7]) if self.joint_state else []

    def call(self, kind: Any, name: str, **fields: Any) -> Any:
        """Call a service, and return its response whatever that says."""
        if name not in self._services:
            self._services[name] = self.node.create_client(kind, name)
        self.wait(self._services[name].service_is_ready, name)
        future = self._services[name].call_async(kind.Request(**fields))
        self.wait(future.done, name)
        return future.result()

    def _action(self, kind: Any, name: str) -> ActionClient:
        if name not in self._actions:
            self._actions[name] = ActionClient(self.node, kind, name)
        return self._actions[name]

    def start(self, kind: Any, name: str, on_feedback: Callable[[Any], None] | None = None, **fields: Any) -> Any:
        """Send an action's goal, and return its handle."""

        def feedback(message: Any) -> None:
            self._heard = time.monotonic()
            if on_feedback:
                on_feedback(message.feedback)

        self.wait(self._action(kind, name).server_is_ready, name)
        future = self._action(kind, name).send_goal_async(kind.Goal(**fields), feedback)
        with self._on_failure(lambda: future.add_done_callback(lambda sent: sent.result().cancel_goal_async())):
            self.wait(future.done, name)
        return future.result()

    def finish(self, handle: Any) -> Any:
        """Wait for a goal's result, whatever that says. Ctrl-C, or any other exception, cancels the goal."""
        future = handle.get_result_async()
        with self._on_failure(handle.cancel_goal_async):
            self.wait(future.done, "the goal's result")
        return future.result().result

    @contextmanager
    def _on_failure(self, cancel: Callable[[], Any]) -> Iterator[None]:
        """A goal that nobody waits for any more must not go on moving the arm."""
        try:
            yield
        except BaseException:
            cancel()
            self.sleep(CANCEL_TIME)
            raise

    def goal(
        self,
        position: Numbers | None = None,
        orientation: Numbers | None = None,
        joints: Numbers | None = None,
        **options: Any,
    ) -> msg.Goal:
        """A pose, a position alone, or seven joint positions. `options` are the message's other fields."""
        options = {name: float(value) if type(value) is int else value for name, value in options.items()}
        if (position is None) == (joints is None):
            raise SurehandError(ErrorCode.INVALID_INPUT, "give either a position or joints")
        if position is None:
            state = JointState(name=self.joint_names, position=[float(value) for value in joints])  # type: ignore[union-attr]
            return msg.Goal(kind=msg.Goal.JOINTS, joints=state, **options)
        if orientation is None:
            kind = msg.Goal.OBJECT if options.get("object") else msg.Goal.POSITION
            return msg.Goal(kind=kind, pose=pose(position), **options)
        return msg.Goal(kind=msg.Goal.POSE, pose=pose(position, orientation), **options)

    def move_to(
        self,
        position: Numbers | None = None,
        orientation: Numbers | None = None,
        joints: Numbers | None = None,
        timeout: float = 0.0,
        on_feedback: Callable[[MoveTo.Feedback], None] | None = None,
        **options: Any,
    ) -> MoveTo.Result:
        """Move, and return once the arm rests at the goal."""
        goal = self.goal(position, orientation, joints, **options)
        return checked(
            self.finish(self.start(MoveTo, "planner/move_to", on_feedback, goal=goal, timeout=float(timeout)))
        )

    def push(
        self,
        name: str,
        position: Numbers,
        timeout: float = 0.0,
        on_feedback: Callable[[MoveTo.Feedback], None] | None = None,
        **options: Any,
    ) -> MoveTo.Result:
        """Close the fingers, push a tracked object's centre to a position, and return once the hand is clear of it."""
        goal = self.goal(position, object=name, **options)
        return self.with_closed_fingers(MoveTo, "planner/move_to", on_feedback, goal=goal, timeout=float(timeout))

    def with_closed_fingers(
        self, kind: Any, name: str, on_feedback: Callable[[Any], None] | None = None, **fields: Any
    ) -> Any:
        """Run an action to its end. If it is refused only for the open fingers, close them and ask again."""
        result = self.finish(self.start(kind, name, on_feedback, **fields))
        if result.error_code == ErrorCode.FINGERS_OPEN:
            self.grip(0.0)
            self.sleep(0.1)  # until the planner has seen it too
            result = self.finish(self.start(kind, name, on_feedback, **fields))
        return checked(result)

    def plan(
        self,
        position: Numbers | None = None,
        orientation: Numbers | None = None,
        joints: Numbers | None = None,
        **options: Any,
    ) -> Plan.Response:
        """What the planner would do from the present state. Nothing moves."""
        return checked(self.call(Plan, "planner/plan", goal=self.goal(position, orientation, joints, **options)))

    def follow(self, position: Numbers, orientation: Numbers) -> None:
        """Stream one pose."""
        message = pose(position, orientation)
        message.header.stamp = self.node.get_clock().now().to_msg()
        self._goal_pose.publish(message)

    def follow_joints(self, times: Numbers, joints: Sequence[Numbers]) -> None:
        """Follow seven joint positions for each time, in s from the start."""
        goal = FollowTrajectory.Goal()
        goal.trajectory.joint_names = self.joint_names
        goal.trajectory.points = [
            JointTrajectoryPoint(
                positions=[float(value) for value in row], time_from_start=Duration(seconds=time).to_msg()
            )
            for time, row in zip(times, joints, strict=True)
        ]
        checked(self.finish(self.start(FollowTrajectory, "planner/follow_trajectory", trajectory=goal.trajectory)))

    def follow_poses(self, times: Numbers, positions: Sequence[Numbers], orientations: Sequence[Numbers]) -> None:
        """Follow a TCP pose for each time, in s from the start."""
        path = FollowTrajectory.Goal().multi_dof_trajectory
        path.points = [
            MultiDOFJointTrajectoryPoint(
                transforms=[Transform(translation=_vector(position), rotation=pose(position, turn).pose.orientation)],
                time_from_start=Duration(seconds=time).to_msg(),
            )
            for time, position, turn in zip(times, positions, orientations, strict=True)
        ]
        checked(self.finish(self.start(FollowTrajectory, "planner/follow_trajectory", multi_dof_trajectory=path)))

    def update_scene(self, *obstacles: msg.Obstacle, **fields: Any) -> None:
        """Add or move obstacles, and return once the gate has them. `fields` are those of UpdateScene."""
        checked(self.call(UpdateScene, "scene/update", obstacles=list(obstacles), **fields))

    def grip(self, width: float = HAND_OPEN, force: float = 0.0) -> GripperCommand.Result:
        """Move the fingers to a width, m; by default, open them."""
        command = msg.GripperCommand(position=float(width), max_effort=float(force))
        return checked(self.finish(self.start(GripperCommand, "gripper/command", command=command)))

    def grasp(self, force: float = 40.0) -> str:
        """Close on an object, and return its name in the scene, if it has one."""
        if not (result := self.grip(0.0, force)).stalled:
            raise SurehandError(ErrorCode.HAND_FAILED, "the fingers closed on nothing")
        return str(result.held)

    def send_twist(self, linear: Numbers, angular: Numbers = (0, 0, 0)) -> None:
        """Stream the TCP's velocity, along the base's axes, as the policy."""
        message = TwistStamped()
        message.twist.linear, message.twist.angular = _vector(linear), _vector(angular)
        self._twist.publish(message)

    def send_velocity(self, velocity: Numbers) -> None:
        """Stream seven joint velocities as the policy."""
        self._velocity.publish(JointState(name=self.joint_names, velocity=[float(value) for value in velocity]))

    def select_source(self, source: str) -> None:
        """Switch to "planner" or "policy", and let streams in."""
        checked(self.call(SelectSource, "planner/select_source", source=source))

    def stop(self) -> None:
        self.call(Trigger, "safety_gate/stop")

    def reset(self) -> None:
        if not (response := self.call(Trigger, "safety_gate/reset")).success:
            raise SurehandError(ErrorCode.STOPPED, response.message)

    def _let_discovery_settle(self) -> None:
        """Fast DDS 2.14 can crash or hang if a node is destroyed while it handles another's coming or going."""
        node, before = self.node, None
        for _ in range(SETTLING_LOOKS):
            names = [name for name, _ in node.get_topic_names_and_types()]
            now = [(name, node.count_publishers(name), node.count_subscribers(name)) for name in names]
            if now == before:
                return
            before = now
            time.sleep(SETTLING_PERIOD)

    def close(self) -> None:
        if not self._context.ok():
            return
        self._let_discovery_settle()
        for action in self._actions.values():
            action.destroy()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()


def checked(response: Any) -> Any:
    if response.error_code != ErrorCode.SUCCESS:
        raise SurehandError(response.error_code, response.error_msg)
    return response
