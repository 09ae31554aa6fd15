"""The driver node: owns the arm and the clock."""

import math
import time
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from surehand_msgs import msg

from surehand.drivers.backend import Backend, is_loopback
from surehand.drivers.driver import Driver
from surehand.errors import ErrorCode, InputError
from surehand.messages import Command, Measurement
from surehand.robot.arm import Arm
from surehand.robot.description import urdf
from surehand.safety.space import FreeSpace
from surehand.scene.tasks import load_scene
from surehand.scene.world import World
from surehand_ros import topics
from surehand_ros.health import spread
from surehand_ros.object_topics import TrackerOutput
from surehand_ros.priority import Rank
from surehand_ros.stage import Stage, run

GATE = "safety_gate"
PHYSICS_LEAD = 0.6  # of a tick, by which the simulator runs ahead; any sooner, three stages want the cores
REHEARSAL_WAIT = 15.0  # s for a rehearsal arm that was started with this node


def open_backend(arm: Arm) -> Backend:
    scene = load_scene(arm.settings)
    if arm.settings.backend == "pybullet":
        from surehand.drivers.bullet import BulletBackend

        FreeSpace(arm, scene).check_start()
        return BulletBackend(arm, scene)
    from surehand.drivers.franky_arm import FrankyBackend

    deadline = time.monotonic() + REHEARSAL_WAIT * is_loopback(arm.settings.hardware.robot_ip)
    while True:
        try:
            return FrankyBackend(arm)
        except InputError as error:
            if error.code != ErrorCode.NOT_READY or time.monotonic() > deadline:
                raise
            time.sleep(0.3)


class DriverNode(Stage):
    rank = Rank.SAFETY

    def __init__(self) -> None:
        super().__init__("driver")
        self._driver = Driver(self.arm, open_backend(self.arm))
        tracker = getattr(self._driver.backend, "tracker", None)  # only the simulator has one
        self._tracker = TrackerOutput(self, tracker) if tracker else None
        self._run_to = getattr(self._driver.backend, "run_to", None)  # and only it can run ahead
        self._next_tick = 0
        self._commanded = -math.inf
        self._round_trips: list[float] = []  # s from the start of a tick until its command came, since the last report
        self._publishers_seen: set[bytes] = set()
        self._intruders: set[bytes] = set()
        self._publish = self.publisher(Measurement, topics.MEASUREMENT)
        self._joints = JointState(name=self.arm.joint_names + self.arm.finger_names)
        self._joint_states = self.create_publisher(JointState, "joint_states", topics.PUBLISHED)
        description = self.create_publisher(String, "robot_description", topics.LATCHED)
        description.publish(String(data=urdf(self.arm.name, "file://")))
        self.subscribe(Command, topics.COMMAND, self._on_command, topics.EVERY)
        self.create_service(Trigger, "driver/recover", self._on_recover)
        self._kept_scene = self.create_publisher(msg.Scene, topics.KEPT_SCENE, topics.LATCHED)
        self._keeps_a_scene = False
        self.on_world(topics.SCENE, self._keep, self._on_world)
        kept_latch = self.create_publisher(msg.Latch, topics.KEPT_LATCH, topics.LATCHED)
        kept_latch.publish(self.stamped(msg.Latch()))  # each gate waits for one
        self.create_subscription(msg.Latch, topics.LATCH, lambda latch: kept_latch.publish(latch), topics.LATCHED)
        self._command_topic = self.resolve_topic_name(topics.COMMAND)

    def _keep(self, world: World) -> World:
        """Hold on to the scene for a gate that restarts. Each gate waits for it, and so the first is echoed too."""
        if world.revision or not self._keeps_a_scene:
            self._keeps_a_scene = True
            self._kept_scene.publish(self.stamped(msg.Scene(revision=world.revision, world=world.model_dump_json())))
        return world

    def _on_world(self, world: World) -> None:
        if world.revision:
            self._driver.set_world(world)

    def _on_command(self, command: Command) -> None:
        self._commanded = time.monotonic()
        self._driver.accept(command)
        if command.session == self._driver.session:
            self._round_trips.append(self._driver.backend.clock() - (command.tick - 1) * self.settings.period)

    def _on_recover(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if not self._intruders:
            self._driver.recover()
        response.success = not self._intruders
        return response

    def poll(self, now: float) -> float:
        period, clock = self.settings.period, self._driver.backend.clock
        if clock() >= self._next_tick * period:
            self.executor.spin_once(timeout_sec=0.0)  # a command may be waiting
            self._tick(max(self._next_tick, int(clock() / period)))
        due = self._next_tick * period
        if self._run_to:  # so that the next tick need not wait for the physics, however late the command is
            if clock() < due - PHYSICS_LEAD * period:
                return due - PHYSICS_LEAD * period - clock()
            self._run_to(due)
        return min(due - clock(), period)

    def _tick(self, tick: int) -> None:
        began = time.monotonic()
        measurement = self._driver.tick(tick)
        self._publish(measurement)
        self._next_tick = tick + 1
        joints = self._joints
        joints.position = [*measurement.position.tolist(), *[measurement.hand.width / 2] * 2]
        joints.velocity = [*measurement.velocity.tolist(), 0.0, 0.0]
        joints.effort = [*measurement.torque.tolist(), 0.0, 0.0]
        self._joint_states.publish(self.stamped(joints))
        if self._tracker:
            self._tracker.publish(tick * self.settings.period)
        self._watch_publishers(began)
        self.health.served(measurement.session, tick, began)

    def _watch_publishers(self, now: float) -> None:
        """Latch a fault if anything but one gate can command the arm.

        DDS remembers a killed gate for many seconds, so a new gate is let in if it comes after a silence.
        """
        if self.count_publishers(self._command_topic) == len(self._publishers_seen) == 1 and not self._intruders:
            return
        names = {
            bytes(each.endpoint_gid): each.node_name for each in self.get_publishers_info_by_topic(self._command_topic)
        }
        new = names.keys() - self._publishers_seen
        contested = len(new) > 1 or (
            bool(self._publishers_seen) and now - self._commanded < self.settings.gate.link_timeout
        )
        strangers = {gid for gid, name in names.items() if name not in (GATE, "_NODE_NAME_UNKNOWN_")}
        self._intruders = (self._intruders | strangers | (new if contested else set())) & names.keys()
        self._publishers_seen = set(names)
        if len(names) == 1 and not strangers:
            self._intruders = set()
        if self._intruders:
            who = ", ".join(sorted(names[gid] for gid in self._intruders))
            self._driver.fail(
                f"a second publisher ({who}) is on {self._command_topic}: end it, then call safety_gate/reset"
            )

    def status(self) -> tuple[str, dict[str, Any]]:
        driver = self._driver
        figures = {"missed_ticks": driver.missed_ticks, "commanded_ticks": driver.commanded_ticks}
        refused = {f"refused_{cause}": count for cause, count in driver.refused.items()}
        round_trips, self._round_trips = spread("round_trip", self._round_trips), []
        return driver.fault, figures | round_trips | refused | driver.backend.diagnostics()

    def close(self) -> None:
        self._driver.backend.close()


def main() -> int:
    return run(DriverNode)
