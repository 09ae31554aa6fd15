"""Connecting to an arm through franky, and what the arm says of itself."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import franky

from surehand.drivers.franky_build import LAST_PANDA_SERVER, build_server_version, install_command
from surehand.errors import ErrorCode, InputError

NO_ANSWER = "the arm accepts a connection but does not answer: close any other program that is connected to it"
MODE_REMEDIES = {
    franky.RobotMode.UserStopped: "the user stop is pressed: release it",
    franky.RobotMode.Guiding: "the arm is being guided: let go of its buttons and select Execution mode in Desk",
    franky.RobotMode.Reflex: "a reflex stopped the arm: remove its cause",
    franky.RobotMode.AutomaticErrorRecovery: "the arm is recovering from an error: wait for it",
    franky.RobotMode.Other: "the arm is not ready: unlock its joints and activate FCI in Desk",
}


def brief(error: Exception) -> str:
    """An error of franky's on one line."""
    return " ".join(str(error).removeprefix("libfranka: ").split()).rstrip(".!")


class Scheduling(NamedTuple):
    """A thread's scheduling policy and priority."""

    policy: int
    parameters: os.sched_param

    @classmethod
    def current(cls) -> "Scheduling":
        return cls(os.sched_getscheduler(0), os.sched_getparam(0))

    def apply(self) -> None:
        os.sched_setscheduler(0, *self)


@contextmanager
def scheduling_restored() -> Iterator[None]:
    before = Scheduling.current()
    try:
        yield
    finally:
        before.apply()


def connect(address: str, realtime: bool) -> tuple[franky.Robot, Scheduling]:
    """A connection, and the scheduling that libfranka gave this thread and that is taken back here."""
    config = franky.RealtimeConfig.Enforce if realtime else franky.RealtimeConfig.Ignore
    try:
        with scheduling_restored():
            return franky.Robot(address, realtime_config=config), Scheduling.current()
    except franky.IncompatibleVersionException as error:
        server = int(re.findall(r"server version: (\d+)", str(error))[0])
        cause = f"the arm speaks server version {server} and this franky build does not: run {install_command(server)}"
    except franky.RealtimeException as error:
        cause = f"no real-time control ({brief(error)}): run surehand doctor with the arm's address for the remedy"
    except franky.NetworkException as error:
        remedy = "check the address and the cable, activate FCI in Desk, and let UDP from the arm through the firewall"
        cause = f"cannot reach the arm at {address} ({brief(error)}): {remedy}"
    except franky.Exception as error:
        remedy = "release the user stop, and in Desk clear any error, unlock the joints and activate FCI"
        cause = f"the arm refused the connection ({brief(error)}): {remedy}"
    raise InputError(cause, ErrorCode.NOT_READY)


def mode_fault(state: franky.RobotState) -> str:
    """Why the arm's mode allows no motion and what to press, or nothing."""
    remedy = MODE_REMEDIES.get(state.robot_mode, "")
    errors = state.current_errors
    names = [name for name in dir(errors) if getattr(errors, name) is True] if remedy else []
    return f"{remedy} ({', '.join(names)})" if names else remedy


def model_of(robot: franky.Robot) -> str | None:
    """The arm's model, from its own URDF or, for an arm too old to send one, from its server version."""
    if named := re.search(r'<robot[^>]*\sname="(fr3|fer|panda)', getattr(robot, "model_urdf", "")):
        return "fr3" if named[1] == "fr3" else "panda"
    if server := build_server_version():
        return "panda" if server <= LAST_PANDA_SERVER else "fr3"
    return None
