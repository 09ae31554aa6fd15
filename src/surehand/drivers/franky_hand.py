"""The real hand, through franky."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import franky

from surehand.drivers.franky_connection import brief
from surehand.drivers.hand import SPEED, blockage, is_halt, is_held_apart
from surehand.errors import ErrorCode, InputError
from surehand.messages import HAND_OPEN, Grip, HandState

POLL = 0.01  # s between looks at the hand's state
RETRY = 0.5  # s between attempts to connect
CLOSE_TIMEOUT = 2.0  # s
LINK_LOST = "the link to the hand is lost: check its cable, then ask again"


class _Call(threading.Thread):
    """A blocking command, in a thread that can be abandoned.

    franky's `*_async` calls will not do: on a dead link, dropping their Gripper waits for them with the GIL held.
    """

    def __init__(self, command: Callable[[], bool]) -> None:
        super().__init__(name="franky hand command", daemon=True)
        self.error = ""
        self._command = command
        self.start()

    def run(self) -> None:
        try:
            self._command()  # whether it succeeded is judged from the state that follows
        except Exception as error:
            self.error = f"the hand failed ({brief(error)}): if it has never been homed, home it in Desk"
        finally:
            del self._command  # it would keep the connection open


class FrankyHand:
    """Even reading the hand's state blocks, so a thread does it, and `state` is the latest that it has seen.

    Raises an InputError if the hand does not answer within `timeout`, s.
    """

    def __init__(self, address: str, timeout: float) -> None:
        self.state = HandState()
        self._address = address
        self._lock = threading.Lock()  # over the state, the link and the wanted grip; never held across a franky call
        self._linked = False
        self._wanted: Grip | None = None  # asked for, and not yet ended
        self._trouble = "no answer"
        self._tried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, name="franky hand", daemon=True)
        self._thread.start()
        self._tried.wait(timeout)
        if not self._linked:
            self._closing.set()
            remedy = "check its cable, select the Franka Hand in Desk, and close any other program that uses it"
            raise InputError(f"cannot reach the hand at {address} ({self._trouble}): {remedy}", ErrorCode.NOT_READY)

    def grip(self, grip: Grip) -> None:
        with self._lock:
            self._wanted = grip
            if not self._linked:
                self._end(grip, LINK_LOST)

    def close(self) -> None:
        """Halt moving fingers, keep hold of what is grasped, and disconnect."""
        self._closing.set()
        self._thread.join(CLOSE_TIMEOUT)

    def _end(self, grip: Grip, error: str) -> None:
        self._wanted, self.state = None, replace(self.state, done=grip.serial, error=error)

    def _serve(self) -> None:
        while not self._closing.is_set():
            try:
                self._converse(franky.Gripper(self._address))
            except Exception as error:
                self._trouble = brief(error)
            with self._lock:
                self._linked = False
                if self._wanted:
                    self._end(self._wanted, LINK_LOST)
            self._tried.set()
            self._closing.wait(RETRY)

    def _converse(self, gripper: franky.Gripper) -> None:
        """Carry out grips and follow the state, until the link fails or the hand is closed."""
        started: Grip | None = None
        in_force = Grip(width=0.0, force=1.0)  # stands for a grasp from before this connection
        motion: _Call | None = None
        stop: _Call | None = None
        while True:
            closing, wanted = self._closing.is_set(), self._wanted
            moving, stopping = (call is not None and call.is_alive() for call in (motion, stop))
            if closing and not moving and not stopping:
                return
            if moving and not stopping and (closing or wanted is not started):
                stop = _Call(gripper.stop)  # repeated if need be, since it can overtake the motion
            elif wanted and wanted is not started and not moving and not stopping:
                started, motion = wanted, None
                if not is_halt(wanted):  # a stop would also let go, so a halt sends none to fingers at rest
                    in_force, motion, moving = wanted, _Call(_command(gripper, wanted)), True
            state = gripper.state  # waits for the next one, which is therefore later than the motion's end
            with self._lock:
                grasping = not moving and state.is_grasped and is_held_apart(in_force, state.width)
                self.state = replace(self.state, width=state.width, grasping=grasping)
                if started and started is self._wanted and not moving:
                    self._end(started, (motion.error or blockage(started, state.width)) if motion else "")
                    started = None
                self._linked = True
            self._tried.set()
            time.sleep(POLL)


def _command(gripper: franky.Gripper, grip: Grip) -> Callable[[], bool]:
    if grip.force:  # the hand keeps squeezing only within these tolerances of the width, so they admit any object
        return partial(gripper.grasp, grip.width, SPEED, grip.force, HAND_OPEN, HAND_OPEN)
    return partial(gripper.move, grip.width, SPEED)
