"""What the five nodes share: settings, typed topics, diagnostics, and a loop that ends cleanly."""

import gc
import signal
import sys
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from surehand.errors import InputError
from surehand.robot.arm import Arm
from surehand_ros import topics
from surehand_ros.health import Health
from surehand_ros.parameters import declare_settings
from surehand_ros.wire import from_message, message_type, to_message

Record = TypeVar("Record")

BAD_INPUT = 2
SWITCH_INTERVAL = 0.0002  # s for which a worker thread may keep the tick waiting for the interpreter


class Stage(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.settings = declare_settings(self, self.is_live)
        self.arm = Arm(self.settings)
        self.health = Health(self.get_fully_qualified_name(), self.arm.name, self.settings.rate)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", topics.PUBLISHED)
        self._waits: list[tuple[Callable[[], bool], Future]] = []
        self.create_timer(1.0, self._report)

    def is_live(self, parameter: str) -> bool:
        """Whether a parameter may change while the node runs."""
        return False

    def status(self) -> tuple[str, dict[str, Any]]:
        """The present fault, if any, and the node's own figures."""
        return "", {}

    def poll(self, now: float) -> float:
        """Called between callbacks. Returns how long, in s, the node may sleep before the next call."""
        return self.settings.period

    def close(self) -> None:
        """Called once the node has been told to end."""

    def publisher(self, kind: type[Record], topic: str) -> Callable[[Record], None]:
        publisher = self.create_publisher(message_type(kind), topic, topics.PUBLISHED)

        def publish(record: Record) -> None:
            publisher.publish(self.stamped(to_message(record)))

        return publish

    def subscribe(self, kind: type[Record], topic: str, callback: Callable[[Record], None], qos: QoSProfile) -> None:
        self.create_subscription(message_type(kind), topic, lambda message: callback(from_message(kind, message)), qos)

    def stamped(self, message: Any) -> Any:
        message.header.stamp, message.header.frame_id = self.get_clock().now().to_msg(), self.arm.base_frame
        return message

    async def until(self, condition: Callable[[], bool]) -> None:
        """Let the ticks go on until a condition holds."""
        if not condition():
            self._waits.append((condition, future := Future(executor=self.executor)))
            await future

    async def result_of(self, job: futures.Future[Record]) -> Record:
        """Let the ticks go on until a worker thread is done."""
        job.add_done_callback(lambda _: self.executor and self.executor.wake())
        await self.until(job.done)
        return job.result()

    def spin_once(self) -> None:
        sleep = self.poll(time.monotonic())
        for wait in [wait for wait in self._waits if wait[0]()]:
            self._waits.remove(wait)
            wait[1].set_result(None)
            sleep = 0.0
        self.executor.spin_once(timeout_sec=max(0.0, sleep))

    def _report(self) -> None:
        self._diagnostics.publish(self.stamped(DiagnosticArray(status=[self.health.report(*self.status())])))


def run(create: Callable[[], Stage]) -> int:
    """Run a node until SIGINT or SIGTERM, and return the exit status."""
    ending: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = create()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: ending.append(received))
        try:
            (executor := SingleThreadedExecutor()).add_node(node)
            sys.setswitchinterval(SWITCH_INTERVAL)
            gc.collect()
            gc.freeze()  # a full collection of what start-up made would take several ticks
            while not ending:
                node.spin_once()
        finally:
            node.close()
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
