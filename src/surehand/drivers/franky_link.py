"""The thread that talks to a real arm: it passes commands on, takes states in, and latches and clears faults."""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import NamedTuple

import franky
import numpy as np

from surehand.drivers.backend import Reading
from surehand.drivers.franky_clock import POLL, ArmClock
from surehand.drivers.franky_connection import NO_ANSWER, brief, mode_fault
from surehand.drivers.franky_motions import Motions
from surehand.drivers.franky_setup import check_identity, set_limits, set_load
from surehand.errors import ErrorCode, InputError
from surehand.messages import JOINTS, Array
from surehand.robot.arm import Arm
from surehand.scene.obstacles import Obstacle

CLOSE_TIMEOUT = 10.0  # s

RESET = "then call safety_gate/reset"
LINK_LOST = f"the link to the arm is lost: check the cable and that FCI is active in Desk, {RESET}"
COMMAND_LOST = f"a command expired while the arm took its new load: wait a moment after a grasp, {RESET}"


class _Request(NamedTuple):
    command: Array | None  # a velocity, or the compliant mode's target; None asks only for a fresh state
    made: float  # on the host's clock
    done: threading.Event


class FrankyLink:
    """Any franky call can block on a dead link, so one thread makes them all. Private methods run in that thread.

    Raises an InputError if the arm does not answer within `timeout`, s, or is not as configured.
    """

    def __init__(self, arm: Arm, timeout: float) -> None:
        self.lock = threading.RLock()  # over the next three; never held across a franky call
        self.clock = ArmClock()
        self.reading = Reading(*np.zeros((3, JOINTS)))
        self.fault = ""
        self.held: Obstacle | None = None  # the arm takes a load only when idle, so a change waits until it rests
        self.success_rate = 1.0  # the share of the last 100 control packets that came in time
        self._arm = arm
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._started, self._recover, self._closing = (threading.Event() for _ in range(3))
        self._lost = self._stop_sent = False
        self._declared: Obstacle | None = None  # what the arm has been told that it holds
        self._declared_at = 0.0  # when it had been told, on the host's clock
        self._motions: Motions | None = None
        self._state_time: float | None = None
        self._refusal: InputError | None = InputError(NO_ANSWER, ErrorCode.NOT_READY)
        self._thread = threading.Thread(target=self._serve, name="franky", daemon=True)
        self._thread.start()
        self._started.wait(timeout)
        if self._refusal:
            self._closing.set()
            raise self._refusal

    def ask(self, command: Array | None) -> None:
        """Pass on a (7,) command, or with None fetch a state, and wait for that only briefly."""
        if not self.fault:
            request = _Request(command, monotonic(), threading.Event())
            self._requests.put(request)
            request.done.wait(self._arm.settings.period / 4)

    def latch(self, fault: str, lost: bool = False) -> None:
        """Keep the first cause: later ones follow from it. Recovery makes a new connection if this one is `lost`."""
        with self.lock:
            self.fault = self.fault or fault
            self._lost |= lost

    def recover(self) -> None:
        with self.lock:
            if self.fault:
                self._recover.set()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT)

    def _serve(self) -> None:
        try:
            self._prepare(clear_reflex=False)
            self._refusal = None
        except Exception as error:
            # A new exception, because this one's traceback would keep the connection open.
            self._refusal = InputError(brief(error), getattr(error, "code", ErrorCode.NOT_READY))
            self._motions = None
        self._started.set()
        while not self._refusal and not self._closing.is_set():
            try:
                self._serve_once()
            except (franky.NetworkException, franky.ProtocolException):
                self.latch(LINK_LOST, lost=True)
                self._motions = None
            except Exception as error:
                self.latch(f"franky failed ({brief(error)}): remove the cause, {RESET}")
        self._try_to_rest()
        self._motions = None

    def _serve_once(self) -> None:
        try:
            request = self._requests.get(timeout=POLL)
        except Empty:
            request = None
        if self._recover.is_set():
            self._try_recovery()
        elif self._motions:
            self._exchange(self._motions, request)
        if request:
            request.done.set()

    def _exchange(self, motions: Motions, request: _Request | None) -> None:
        """Pass on a command, then take in the arm's state."""
        aborted = ""
        try:
            moving = not motions.robot.poll_motion()  # raises the control loop's error, once only
            if self.fault:
                if moving and not self._stop_sent:
                    motions.stop()
                self._stop_sent = True
            else:
                if self.held != self._declared and motions.is_at_rest(moving):
                    motions.come_to_rest()
                    self._declare_load(motions.robot)
                    moving = False
                if request:
                    self._pass_on(motions, request, moving)
        except franky.ControlException as error:
            aborted = brief(error)
        state = motions.robot.state
        remedy = mode_fault(state)
        with self.lock:
            self._take_in(state)
            if remedy or aborted:
                self.latch(f"{remedy or f'the arm ended the motion ({aborted}): remove the cause'}, {RESET}")

    def _pass_on(self, motions: Motions, request: _Request, moving: bool) -> None:
        if request.command is None:
            return
        fresh = monotonic() < request.made + self._arm.settings.dead_man
        if self._arm.settings.compliant:
            if fresh:
                motions.pull(request.command, moving)
        elif fresh:
            motions.drive(request.command, moving)
            request.done.set()
        elif request.command.any() and request.made < self._declared_at:
            self.latch(COMMAND_LOST)

    def _declare_load(self, robot: franky.Robot) -> None:
        held = self.held
        set_load(robot, self._arm, held)
        self._declared, self._declared_at = held, monotonic()

    def _take_in(self, state: franky.RobotState) -> None:
        state_time = state.time.to_sec()
        if state_time == self._state_time:
            return
        self.clock.hear(None if self._state_time is None or self._lost else state_time - self._state_time)
        self._state_time = state_time
        self.reading = Reading(np.array(state.q), np.array(state.dq), np.array(state.tau_J))
        if state.robot_mode == franky.RobotMode.Move and state.control_command_success_rate:  # else it is not measured
            self.success_rate = state.control_command_success_rate

    def _try_to_rest(self) -> None:
        with suppress(Exception):  # a control loop that failed has already stopped the arm
            if self._motions:
                self._motions.come_to_rest()

    def _try_recovery(self) -> None:
        if not self._lost:
            self._try_to_rest()
        try:
            self._prepare(clear_reflex=True)
        except Exception as error:
            with self.lock:
                self.fault = f"recovery failed: {brief(error)}, {RESET} again"
                self._lost |= isinstance(error, franky.NetworkException)
                self._recover.clear()

    def _prepare(self, clear_reflex: bool) -> None:
        """Connect if need be, check and configure the idle arm, and set the fault to whatever still blocks it."""
        if self._lost or not self._motions:
            self._motions = self._state_time = None  # a Robot never works again after a lost link, and blocks a new one
            self._motions = Motions(self._arm.settings)
        robot, hardware = self._motions.robot, self._arm.settings.hardware
        if clear_reflex and robot.state.robot_mode == franky.RobotMode.Reflex:
            robot.recover_from_errors()
        check_identity(robot, self._arm)
        set_limits(robot, self._arm)
        state = robot.state
        if not (remedy := mode_fault(state)):
            self._declare_load(robot)
            robot.set_collision_behavior(hardware.collision_torque, hardware.collision_wrench)
            state = robot.state
        with self.lock:
            self._take_in(state)
            self.fault = remedy and f"{remedy}, {RESET}"
            self._lost = self._stop_sent = False
            self._recover.clear()
            while not self._requests.empty():  # nothing sent before a fault may move the arm after it
                self._requests.get()
