"""The real arm, through franky."""

import threading
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, NamedTuple

import franky
import numpy as np

from surehand.drivers.backend import Reading, is_loopback
from surehand.drivers.franky_clock import POLL, ArmClock
from surehand.drivers.franky_connection import NO_ANSWER, brief, connect, mode_fault, scheduling_restored
from surehand.drivers.franky_hand import FrankyHand
from surehand.drivers.franky_setup import check_identity, set_limits, set_load
from surehand.errors import ErrorCode, InputError
from surehand.messages import JOINTS, Array, Grip
from surehand.robot.arm import Arm
from surehand.robot.compliance import DAMPING, MAX_LEAD, STIFFNESS
from surehand.scene.obstacles import Obstacle
from surehand.scene.world import World

CONNECT_TIMEOUT = 20.0  # s; libfranka waits for ever on a server that accepts and then says nothing
CLOSE_TIMEOUT = 10.0  # s
LINGER = 1.0  # s of zero commands that keep the control loop open, so that a pause costs no new handshake
AT_REST = 1e-3  # rad/s

RESET = "then call safety_gate/reset"
LINK_LOST = f"the link to the arm is lost: check the cable and that FCI is active in Desk, {RESET}"
COMMAND_LOST = f"a command expired while the arm took its new load: wait a moment after a grasp, {RESET}"


class _Request(NamedTuple):
    velocity: Array | None  # or the compliant mode's target; None asks only for a fresh state
    expiry: float
    done: threading.Event


class FrankyBackend:
    """Any franky call can block on a dead link, so one thread makes them all, and a tick waits for it only briefly.

    Every fault latches until `recover`. Raises an InputError if the arm cannot be reached or is not as configured.
    """

    def __init__(self, arm: Arm) -> None:
        hardware = arm.settings.hardware
        if not hardware.robot_ip:
            raise InputError("hardware.robot_ip: give the arm's address; there is no default")
        if not hardware.realtime and not is_loopback(hardware.robot_ip):
            raise InputError("hardware.realtime: may be false only for a rehearsal, at an address 127.x.y.z")
        self._arm = arm
        self._speed_cap = arm.speed_cap()
        self._dead_man = franky.Duration(round(1000 * arm.settings.dead_man))
        self._zeros_left = 0
        self._origin: float | None = None
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._started, self._recover, self._closing = (threading.Event() for _ in range(3))
        self._lock = threading.RLock()  # over the clock, the reading and the fault; never held across a franky call
        self._clock = ArmClock()
        self._reading = Reading(*np.zeros((3, JOINTS)))
        self._fault = ""
        self._link_lost = False
        self._stop_sent = False
        self._held: Obstacle | None = None
        self._declared: Obstacle | None = None  # what the arm has been told that it holds
        self._declared_at = 0.0  # when it had been told, on the host's clock
        self._driving = False  # the last command passed on was not zero
        self._spring: franky.JointImpedanceTrackingMotion | None = None
        self._target: Array = np.zeros(JOINTS)
        self._success_rate = 1.0
        self._robot: franky.Robot | None = None
        self._state_time: float | None = None
        self._refusal: InputError | None = InputError(NO_ANSWER, ErrorCode.NOT_READY)
        self._thread = threading.Thread(target=self._serve, name="franky", daemon=True)
        self._thread.start()
        self._started.wait(CONNECT_TIMEOUT)
        if self._refusal:
            self._closing.set()
            raise self._refusal
        try:
            self._hand = FrankyHand(hardware.robot_ip, CONNECT_TIMEOUT)
        except InputError:
            self._release_arm()
            raise

    def clock(self) -> float:
        with self._lock:
            now = self._clock.now(wait_for_arm=not self._fault)
            if self._clock.silence > self._arm.settings.gate.link_timeout / 2:  # the gate then learns the cause
                self._latch(LINK_LOST, link_lost=True)
            if self._origin is None:
                self._origin = now
            return now - self._origin

    def read(self, time: float) -> Reading:
        self._ask(None)
        with self._lock:
            self.clock()
            reading, period = replace(self._reading, hand=self._hand.state), self._arm.settings.period
            if self._fault:
                return replace(reading, fault=self._fault)
            # A millisecond of jitter in the tick would otherwise look like a milliradian of model error.
            early = min(max(time + (self._origin or 0.0) - self._clock.heard, -period), period)
            return replace(reading, position=reading.position + early * reading.velocity)

    def send(self, velocity: Array) -> None:
        # franky would accept such a command, then end its control loop with no ramp. A NaN fails the comparison.
        if velocity.shape != (JOINTS,) or not (np.abs(velocity) <= self._speed_cap).all():
            self._latch(f"a command was not finite or over the speed limit: mend its sender, {RESET}")
        elif velocity.any():
            self._zeros_left = self._arm.settings.ticks(LINGER)
            self._ask(velocity.copy())
        elif self._zeros_left:
            self._zeros_left -= 1
            self._ask(np.zeros(JOINTS))

    def aim(self, target: Array) -> None:
        if target.shape != (JOINTS,) or not (np.abs(target - self._reading.position) <= 2 * MAX_LEAD).all():
            self._latch(f"a target was not finite or far from the arm: mend its sender, {RESET}")
        else:
            self._ask(target.copy())

    def grip(self, grip: Grip) -> None:
        self._hand.grip(grip)

    def set_world(self, world: World) -> None:
        """The arm takes a load only when idle, so a change waits until it is at rest."""
        self._held = world.held

    def recover(self) -> None:
        with self._lock:
            if self._fault:
                self._recover.set()

    def diagnostics(self) -> dict[str, float]:
        """The share of the last 100 control packets that came in time, and the age in s of the latest state."""
        return {"command_success_rate": self._success_rate, "state_age": self._clock.silence}

    def close(self) -> None:
        self._release_arm()
        self._hand.close()

    def _release_arm(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT)

    def _ask(self, velocity: Array | None) -> None:
        if not self._fault:
            settings = self._arm.settings
            request = _Request(velocity, monotonic() + settings.dead_man, threading.Event())
            self._requests.put(request)
            request.done.wait(settings.period / 4)

    def _latch(self, fault: str, link_lost: bool = False) -> None:
        """Keep the first cause: later ones follow from it."""
        with self._lock:
            self._fault = self._fault or fault
            self._link_lost |= link_lost

    # What follows runs in the franky thread.

    def _serve(self) -> None:
        try:
            self._prepare(clear_reflex=False)
            self._refusal = None
        except Exception as error:
            # A new exception, because this one's traceback would keep the connection open.
            self._refusal = InputError(brief(error), getattr(error, "code", ErrorCode.NOT_READY))
            self._robot = None
        self._started.set()
        while not self._refusal and not self._closing.is_set():
            try:
                self._serve_once()
            except (franky.NetworkException, franky.ProtocolException):
                self._latch(LINK_LOST, link_lost=True)
                self._robot = None
            except Exception as error:
                self._latch(f"franky failed ({brief(error)}): remove the cause, {RESET}")
        with suppress(Exception):  # a control loop that failed has already stopped the arm
            self._come_to_rest()
        self._robot = None

    def _serve_once(self) -> None:
        try:
            request = self._requests.get(timeout=POLL)
        except Empty:
            request = None
        if self._recover.is_set():
            self._try_recovery()
        elif self._robot:
            self._exchange(self._robot, request)
        if request:
            request.done.set()

    def _exchange(self, robot: franky.Robot, request: _Request | None) -> None:
        """Pass on a command, then take in the arm's state."""
        aborted = ""
        try:
            moving = not robot.poll_motion()  # raises the control loop's error, once only
            if self._fault:
                if moving and not self._stop_sent:
                    self._move(robot, self._stop_motion())
                self._stop_sent = True
            else:
                if self._held != self._declared and self._is_at_rest(robot, moving):
                    self._come_to_rest()
                    self._declare_load(robot)
                    moving = False
                if request:
                    self._pass_on(robot, request, moving)
        except franky.ControlException as error:
            aborted = brief(error)
        state = robot.state
        remedy = mode_fault(state)
        with self._lock:
            self._take_in(state)
            if remedy or aborted:
                self._latch(f"{remedy or f'the arm ended the motion ({aborted}): remove the cause'}, {RESET}")

    def _pass_on(self, robot: franky.Robot, request: _Request, moving: bool) -> None:
        if request.velocity is None:
            return
        if self._arm.settings.compliant:
            if monotonic() < request.expiry:
                self._pull(robot, request.velocity, moving)
        elif monotonic() < request.expiry:
            self._driving = bool(request.velocity.any())
            if moving or self._driving:
                self._move(robot, franky.JointVelocityMotion(request.velocity, self._dead_man))
            request.done.set()
        elif request.velocity.any() and request.expiry - self._arm.settings.dead_man < self._declared_at:
            self._latch(COMMAND_LOST)

    def _pull(self, robot: franky.Robot, target: Array, moving: bool) -> None:
        self._driving, self._target = not np.array_equal(target, self._target), target
        spring = (moving and self._spring) or franky.JointImpedanceTrackingMotion(stiffness=STIFFNESS, damping=DAMPING)
        spring.set_reference(franky.JointReference(q=target, dq=np.zeros(JOINTS)))
        if spring is not self._spring:
            self._spring = spring
            self._move(robot, spring)

    def _stop_motion(self) -> franky.TorqueStopMotion | franky.JointVelocityStopMotion:
        return franky.TorqueStopMotion() if self._arm.settings.compliant else franky.JointVelocityStopMotion()

    def _is_at_rest(self, robot: franky.Robot, moving: bool) -> bool:
        """Whether the load can be set now, without cutting a motion short or being refused."""
        state = robot.state
        return not mode_fault(state) and not (moving and (self._driving or np.abs(state.dq_d).max() > AT_REST))

    def _declare_load(self, robot: franky.Robot) -> None:
        held = self._held
        set_load(robot, self._arm, held)
        self._declared, self._declared_at = held, monotonic()

    def _move(self, robot: franky.Robot, motion: Any) -> None:
        # Since libfranka 0.18 the 1 kHz thread does not raise its own priority: it inherits this thread's.
        with scheduling_restored():
            self._control_scheduling.apply()
            robot.move(motion, asynchronous=True)

    def _take_in(self, state: franky.RobotState) -> None:
        state_time = state.time.to_sec()
        if state_time == self._state_time:
            return
        self._clock.hear(None if self._state_time is None or self._link_lost else state_time - self._state_time)
        self._state_time = state_time
        self._reading = Reading(np.array(state.q), np.array(state.dq), np.array(state.tau_J))
        if state.robot_mode == franky.RobotMode.Move and state.control_command_success_rate:  # else it is not measured
            self._success_rate = state.control_command_success_rate

    def _come_to_rest(self) -> None:
        if self._robot and not self._robot.poll_motion():
            self._move(self._robot, self._stop_motion())
            self._robot.join_motion()

    def _try_recovery(self) -> None:
        try:
            with suppress(Exception):  # the error of the last motion is the one being cleared
                if not self._link_lost:
                    self._come_to_rest()
            self._prepare(clear_reflex=True)
        except Exception as error:
            with self._lock:
                self._fault = f"recovery failed: {brief(error)}, {RESET} again"
                self._link_lost |= isinstance(error, franky.NetworkException)
                self._recover.clear()

    def _prepare(self, clear_reflex: bool) -> None:
        """Connect if need be, check and configure the idle arm, and set the fault to whatever still blocks it."""
        hardware = self._arm.settings.hardware
        if self._link_lost or not self._robot:
            self._robot = self._state_time = None  # a Robot never works again after a lost link, and blocks a new one
            self._robot, self._control_scheduling = connect(hardware.robot_ip, hardware.realtime)
        robot = self._robot
        if clear_reflex and robot.state.robot_mode == franky.RobotMode.Reflex:
            robot.recover_from_errors()
        check_identity(robot, self._arm)
        set_limits(robot, self._arm)
        state = robot.state
        if not (remedy := mode_fault(state)):
            self._declare_load(robot)
            robot.set_collision_behavior(hardware.collision_torque, hardware.collision_wrench)
            state = robot.state
        with self._lock:
            self._take_in(state)
            self._fault = remedy and f"{remedy}, {RESET}"
            self._link_lost = self._stop_sent = False
            self._recover.clear()
            while not self._requests.empty():  # nothing sent before a fault may move the arm after it
                self._requests.get()
