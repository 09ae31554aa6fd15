"""An executor with a short cut for the messages of a tick.

rclpy's own builds a new wait set in Python twice for each message, which costs more than most stages' work.
Its events executor spins hot while a callback awaits.
"""

import time
from contextlib import suppress
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.context import Context
from rclpy.event_handler import EventHandler
from rclpy.exceptions import InvalidHandle
from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription
from rclpy.task import Task
from rclpy.waitable import NumberOfEntities

SWEEP_PERIOD = 1.0  # s between looks at what cannot end a wait here: QoS events and a node's guard conditions


class EachTick(ReentrantCallbackGroup):
    """For subscriptions that take the short cut. Their callbacks take only the message, and do not await."""


class _WaitSet:
    """Of the entities that may run just now. It is used again until one of them changes."""

    def __init__(self, executor: SingleThreadedExecutor, stir: GuardCondition) -> None:
        def free(kind: str) -> list[Any]:
            return [each for node in executor.get_nodes() for each in getattr(node, kind) if executor.can_execute(each)]

        subscriptions, timers, clients, services = map(free, ("subscriptions", "timers", "clients", "services"))
        self._actions = [each for each in free("waitables") if not isinstance(each, EventHandler)]
        count = NumberOfEntities(len(subscriptions), 1, len(timers), len(clients), len(services))
        count = sum((each.get_num_entities() for each in self._actions), count)
        self._set = waited = rclpy_implementation.WaitSet(
            count.num_subscriptions,
            count.num_guard_conditions,
            count.num_timers,
            count.num_clients,
            count.num_services,
            count.num_events,
            executor.context.handle,
        )
        self._additions = [
            (add, each.handle)
            for add, entities in (
                (waited.add_subscription, subscriptions),
                (waited.add_guard_condition, [stir]),
                (waited.add_timer, timers),
                (waited.add_client, clients),
                (waited.add_service, services),
            )
            for each in entities
        ]
        self._ticking = {
            each.handle.pointer: each for each in subscriptions if isinstance(each.callback_group, EachTick)
        }

    def wait(self, seconds: float) -> tuple[list[Subscription], bool]:
        """The subscriptions of `EachTick` that have a message, oldest first, and whether anything else is ready."""
        self._set.clear_entities()
        for add, handle in self._additions:
            add(handle)
        for action in self._actions:
            action.add_to_wait_set(self._set)
        self._set.wait(int(seconds * 1e9))
        ready = self._set.get_ready_entities("subscription")
        ticking = [each for pointer, each in self._ticking.items() if pointer in ready]
        others = map(self._set.get_ready_entities, ("guard_condition", "timer", "client", "service"))
        return ticking, len(ticking) < len(ready) or any(others)


class TickExecutor(SingleThreadedExecutor):
    """Everything but the subscriptions of `EachTick` is left to rclpy's own executor, once it is ready."""

    def __init__(self, node: Node, context: Context | None = None) -> None:
        self._stir = GuardCondition(None, None, context=context)
        self._wait_set: _WaitSet | None = None
        self._swept = 0.0
        super().__init__(context=context)
        self.add_node(node)

    def wake(self) -> None:
        """A node calls it whenever it gains or loses an entity. So must whoever completes a future."""
        self._wait_set = None
        self._stir.trigger()

    def create_task(self, *arguments: Any, **options: Any) -> Task:
        task = super().create_task(*arguments, **options)
        self.wake()
        return task

    def spin_once(self, timeout_sec: float = SWEEP_PERIOD) -> None:
        """Wait for work, and do all that is ready."""
        wait_set = self._wait_set = self._wait_set or _WaitSet(self, self._stir)
        ticking, others = wait_set.wait(timeout_sec)
        for subscription in ticking:
            with suppress(InvalidHandle), subscription.handle:  # an earlier callback may have destroyed it
                if taken := subscription.handle.take_message(subscription.msg_type, subscription.raw):
                    subscription.callback(taken[0])
        if others or time.monotonic() > self._swept + SWEEP_PERIOD:
            self._sweep()

    def _sweep(self) -> None:
        self._swept = time.monotonic()
        with suppress(TimeoutException):
            while True:
                handler = self.wait_for_ready_callbacks(timeout_sec=0.0)[0]
                handler()
                if handler.done():
                    handler.result()  # raises what the callback raised
                    self.wake()  # it may have completed a future that another awaits
        self._wait_set = None  # a callback that awaits has closed its group
