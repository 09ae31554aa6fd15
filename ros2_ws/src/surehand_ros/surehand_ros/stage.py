"""What the five nodes share: settings, typed topics, diagnostics, and a loop that ends cleanly."""

import inspect
import math
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent import futures
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup, ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from surehand_msgs import msg

from surehand.errors import BAD_INPUT, ErrorCode, InputError, Outcome
from surehand.recording.format import typestore
from surehand.recording.records import from_message
from surehand.robot.arm import Arm
from surehand.runtime.collector import collect_briefly
from surehand.scene.world import World
from surehand.settings import Settings
from surehand_ros import topics
from surehand_ros.chores import Chores
from surehand_ros.dds import without_shared_memory
from surehand_ros.executor import EachTick, TickExecutor
from surehand_ros.health import Health
from surehand_ros.parameters import declare_settings
from surehand_ros.priority import Priority, Rank, workers
from surehand_ros.requests import answering
from surehand_ros.wire import message_type, to_message

FEEDBACK_PERIOD, REPORT_PERIOD = 0.1, 1.0  # s
# s that a node outlives its last result by. DDS drops one that a busy client hears after the node's farewell.
DELIVERY_TIME = 1.0
SWITCH_INTERVAL = 0.0002  # s for which a worker thread may keep the tick waiting for the interpreter


class Stage(Node):
    rank: Rank | None = None  # None for a node that no tick waits for

    def __init__(self, name: str) -> None:
        super().__init__(name, allow_undeclared_parameters=True, automatically_declare_parameters_from_overrides=True)
        self.settings = declare_settings(self, self.is_live)
        self.arm = Arm(self.settings)
        self.health = Health(self.get_fully_qualified_name(), self.arm.name, self.settings.rate)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", topics.PUBLISHED)
        self._waits: list[tuple[Callable[[], bool], Future]] = []
        self.priority, self.worker = Priority(self.settings.priority), workers()
        self.waiting = ReentrantCallbackGroup()  # for callbacks that await, which would hold up the default group
        self.chores = Chores(patience=2 * self.settings.period)
        self.chores.add(self._report, REPORT_PERIOD, time.monotonic())
        self._progress: object = None
        self._open_goals, self._answered = 0, -math.inf

    @staticmethod
    def is_live(parameter: str, settings: Settings) -> bool:
        """Whether a parameter may change while the node runs."""
        return False

    def status(self) -> tuple[str, dict[str, Any]]:
        """The present fault, if any, and the node's own figures."""
        return "", {}

    def poll(self, now: float) -> float:
        """Called between callbacks. Returns how long, in s, the node may sleep before the next call."""
        return self.settings.period

    def progress(self) -> object:
        """Changes when the node has done its part of a tick, which is when it has most time to spare."""
        return self.health.newest

    def end_goals(self, outcome: Outcome) -> None:
        """Give each of the actions' moves its outcome."""

    def close(self) -> None:
        """Called once the node has been told to end, and its goals have."""

    def answer_goals(self) -> None:
        """End the goals, and stay until their clients have had time to hear."""
        deadline = time.monotonic() + DELIVERY_TIME
        halting = 3 * self.settings.period  # the fingers' halt travels with a tick's command
        while (now := time.monotonic()) < deadline and (self._open_goals or now < self._answered + halting):
            self.end_goals(Outcome(ErrorCode.STOPPED, f"{self.get_name()} is shutting down"))
            self.spin_once()
        self.executor.spin_once(timeout_sec=0.0)  # rclpy sends a result in a task of its own
        time.sleep(max(0.0, self._answered + DELIVERY_TIME - time.monotonic()))

    def publisher[Record](self, kind: type[Record], topic: str) -> Callable[[Record], None]:
        publisher = self.create_publisher(message_type(kind), topic, topics.PUBLISHED)
        message = message_type(kind)()  # making one takes as long as filling it

        def publish(record: Record) -> None:
            publisher.publish(self.stamped(to_message(record, message)))

        return publish

    def subscribe[Record](
        self, kind: type[Record], topic: str, callback: Callable[[Record], None], qos: QoSProfile
    ) -> Any:
        def receive(data: bytes) -> None:
            callback(from_message(kind, types.deserialize_cdr(data, name)))

        types, name = typestore(), f"surehand_msgs/msg/{kind.__name__}"  # rosbags unpacks faster than rclpy
        types.get_msgdef(name)  # makes the reader before the first tick
        return self.create_subscription(message_type(kind), topic, receive, qos, callback_group=EachTick(), raw=True)

    def on_world[Record](self, topic: str, prepare: Callable[[World], Record], take: Callable[[Record], None]) -> None:
        """Follow a scene topic. Parsing and `prepare` run off the tick."""

        async def receive(message: msg.Scene) -> None:
            take(await self.off_tick(lambda: prepare(World.parse_json(message.world, topic))))

        self.create_subscription(
            msg.Scene, topic, receive, topics.LATCHED, callback_group=MutuallyExclusiveCallbackGroup()
        )

    def serve_action(self, kind: Any, name: str, execute: Callable[[ServerGoalHandle, Any], Awaitable[None]]) -> None:
        """Every goal is accepted, since only a result can say what was wrong with it. `execute` fills that in."""

        async def run_goal(handle: ServerGoalHandle) -> Any:
            self._open_goals += 1
            try:
                with answering(result := kind.Result()):
                    await execute(handle, result)
            finally:
                self._open_goals, self._answered = self._open_goals - 1, time.monotonic()
            {ErrorCode.SUCCESS: handle.succeed, ErrorCode.CANCELED: handle.canceled}.get(
                result.error_code, handle.abort
            )()
            return result

        ActionServer(
            self, kind, name, run_goal, callback_group=self.waiting, cancel_callback=lambda _: CancelResponse.ACCEPT
        )

    async def see_through(
        self, move: Any, handle: ServerGoalHandle, result: Any, cancel: Callable[[], None], feedback: Callable[[], Any]
    ) -> None:
        """Wait for a move's `outcome`, and put it into the result."""

        def report() -> None:
            if move.ticks:
                handle.publish_feedback(feedback())

        self.chores.add(report, FEEDBACK_PERIOD, time.monotonic())
        await self.until(lambda: move.outcome is not None or handle.is_cancel_requested)
        if move.outcome is None:
            cancel()
            await self.until(lambda: move.outcome is not None)
        self.chores.remove(report)
        report()
        result.error_code, result.error_msg = int(move.outcome.code), move.outcome.message

    def refuse(self, topic: str, cause: str) -> None:
        """Report bad input on a topic, which has no other way to answer."""
        self.health.refused_inputs += 1
        self.get_logger().error(f"{topic}: {cause}", throttle_duration_sec=0.5)

    def stamped(self, message: Any) -> Any:
        header = message.header
        header.frame_id = self.arm.base_frame
        header.stamp.sec, header.stamp.nanosec = divmod(self.get_clock().handle.get_now().nanoseconds, 10**9)
        return message

    async def until(self, condition: Callable[[], bool]) -> None:
        """Let the ticks go on until a condition holds."""
        if not condition():
            self._waits.append((condition, future := Future(executor=self.executor)))
            await future

    async def off_tick[Record](self, function: Callable[[], Record], worker: futures.Executor | None = None) -> Record:
        """Let the ticks go on while a worker thread calls a function."""
        job = (worker or self.worker).submit(function)
        job.add_done_callback(lambda _: self.executor and self.executor.wake())
        await self.until(job.done)
        return job.result()

    def spin_once(self) -> None:
        sleep, now = self.poll(time.monotonic()), time.monotonic()
        self.chores.run(now, at_leisure=self.progress() != self._progress)
        self._progress = self.progress()
        for wait in [wait for wait in self._waits if wait[0]()]:
            self._waits.remove(wait)
            wait[1].set_result(None)
            self.executor.wake()
        self.executor.spin_once(timeout_sec=max(0.0, now + sleep - time.monotonic()))

    def _report(self) -> None:
        self._diagnostics.publish(self.stamped(DiagnosticArray(status=[self.health.report(*self.status())])))


def run(create: Callable[[], Stage]) -> int:
    """Run a node until SIGINT or SIGTERM, and return the exit status."""
    ending: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with without_shared_memory():
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            node = create()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: ending.append(received))
        try:
            executor = TickExecutor(node)
            sys.setswitchinterval(SWITCH_INTERVAL)
            inspect.getmodule(inspect.currentframe())  # indexes the modules, as rclpy's first log line would in a tick
            collect_briefly()
            if node.rank is not None:  # only now, as start-up may compile for minutes
                node.priority.take(node.rank)
            with node.health.pauses.watched():
                while not ending:
                    node.spin_once()
            node.answer_goals()
        finally:
            node.close()
            node.priority.give_up()
            node.worker.shutdown(cancel_futures=True)
        executor.shutdown()
        node.destroy_node()
    except InputError as error:
        print(f"surehand: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        pass
    finally:
        rclpy.try_shutdown()
    return 0
