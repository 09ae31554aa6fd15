"""A real graph from the launch files, on a DDS domain of its own, with a client that records what it sees."""

import json
import secrets
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from surehand_msgs import msg
from surehand_msgs.action import MoveTo

from surehand.launch.graph import Graph
from surehand.launch.runner import resolve
from surehand.messages import Array
from surehand.scene.obstacles import Scene
from surehand_ros import topics
from surehand_ros.client import Client
from surehand_ros.executor import EachTick

NODES = ("driver", "state_estimator", "planner", "world_model", "safety_gate")
PATIENCE = 90.0  # s; a busy machine is slow, not wrong
REMEMBERED_TICKS = 3000


def free_domain() -> int:
    return 1 + secrets.randbelow(100)


class LiveStack:
    """`settings` are by dotted name. Entering starts the graph and, unless told not to, waits until it is ready."""

    def __init__(
        self,
        launch: str = "sim",
        arguments: Sequence[str] = (),
        settings: dict[str, Any] | None = None,
        scene: Scene | None = None,
        domain: int | None = None,
        namespace: str = "/",
        wait: bool = True,
    ) -> None:
        self.domain, self.namespace = domain or free_domain(), namespace
        self.measurements: deque[msg.Measurement] = deque(maxlen=REMEMBERED_TICKS)
        self.verdicts: deque[msg.Verdict] = deque(maxlen=REMEMBERED_TICKS)
        self.diagnostics: dict[str, dict[str, str]] = {}
        self.on_report: Callable[[str, dict[str, str]], None] = lambda node, report: None
        self.measured_at = 0.0  # time.monotonic() of the newest measurement
        self._wait, self._cleanup = wait, ExitStack()
        self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.arguments = [*arguments, f"namespace:={namespace}"]
        if settings:
            (self.folder / "config.yaml").write_text(json.dumps({"/**": {"ros__parameters": settings}}))
            self.arguments.append(f"config:={self.folder / 'config.yaml'}")
        if scene:
            scene.write(self.folder / "scene.yaml")
            self.arguments.append(f"scene:={self.folder / 'scene.yaml'}")
        self.processes = [
            replace(process, env={**process.env, "ROS_DOMAIN_ID": str(self.domain)})
            for process in resolve(launch, self.arguments)
        ]
        self.environment = self.processes[0].env

    def __enter__(self) -> Self:
        with self._cleanup:
            # Clients close after the graph, so that no node comes or goes meanwhile.
            self._clients = self._cleanup.enter_context(ExitStack())
            self.graph = self._cleanup.enter_context(
                Graph(self.processes, self._cleanup.enter_context((self.folder / "log").open("a")))
            )
            self.connect()
            if self._wait:
                self.wait_until_ready()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind:
            print(self.log, *self.diagnostics.items(), sep="\n")
        self._cleanup.close()

    def connect(self) -> None:
        """Make a new client."""
        self.client = self._clients.enter_context(Client(self.namespace, PATIENCE, self.domain))
        node = self.client.node
        listen = partial(node.create_subscription, qos_profile=topics.EVERY, callback_group=EachTick())
        listen(msg.Measurement, topics.MEASUREMENT, self._on_measurement)
        listen(msg.Verdict, topics.VERDICT, lambda verdict: self.verdicts.append(verdict))
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)

    def wait_until_ready(self) -> None:
        self.client.wait(lambda: self.measurements or self._died())
        self.client.wait(lambda: "ready:" in self.log or "planner" not in self.graph.running or self._died())
        self.client.wait_until_ready()

    def _died(self) -> bool:
        if ended := self.graph.collect_ended():
            raise RuntimeError(f"{ended} ended:\n{self.log}")
        return False

    def _on_measurement(self, message: msg.Measurement) -> None:
        self.measurements.append(message)
        self.measured_at = time.monotonic()

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self.diagnostics[status.name] = {pair.key: pair.value for pair in status.values}
            self.on_report(status.name, self.diagnostics[status.name])

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    @property
    def position(self) -> Array:
        return np.array(self.measurements[-1].position)

    def ticks(self, count: int) -> list[msg.Measurement]:
        """Wait for the next measurements, and return them."""
        self.client.sleep(0.03)  # takes in those that have queued up
        last = self.measurements[-1]
        self.measurements.clear()
        self.measurements.append(last)
        self.client.wait(lambda: len(self.measurements) > count)
        return list(self.measurements)[1:]

    def start_move(self, **goal: Any) -> Any:
        """Send a goal, and return its handle."""
        return self.client.start(MoveTo, "planner/move_to", goal=self.client.goal(**goal))

    def wait_for_motion(self, speed: float = 0.1) -> None:
        self.client.wait(lambda: np.abs(self.measurements[-1].velocity).max() > speed, "the arm to move")

    def wait_for_rest(self) -> None:
        while any(each.applied.any() or each.ramp.any() for each in self.ticks(3)):
            pass

    def stays_still(self, ticks: int = 20) -> bool:
        return not any(each.applied.any() for each in self.ticks(ticks))

    def wait_for_the_loop(self) -> None:
        """Wait until ticks go all the way round again, after a node was away."""
        self.client.sleep(0.03)
        self.verdicts.clear()
        self.client.wait(lambda: sum(each.admitted or each.latched for each in self.verdicts) > 5 or self._died())

    def restart(self, name: str) -> None:
        """Start a node again, and wait until it works."""
        readied = self.log.count("ready:")
        self.graph.start(name)
        self.client.sleep(0.03)
        self.diagnostics.clear()
        gate = f"{self.namespace.rstrip('/')}/safety_gate"
        self.client.wait(lambda: float(self.diagnostics.get(gate, {}).get("rate_hz", 0)) > 0 or self._died())
        self.client.wait(lambda: name != "planner" or self.log.count("ready:") > readied)
        self.connect()  # DDS would go on offering the old client the dead node's services for a while
        self.client.wait_until_ready()
