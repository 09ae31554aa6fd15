"""`surehand doctor`: checks the install and the link to an arm, and says how to mend each fault. It moves nothing.

Libraries are imported inside the checks, so that a broken one is reported and does not end the doctor.
"""

import os
import platform
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

from surehand.drivers.franky_build import TESTED_SERVER, build_server_version
from surehand.errors import BAD_INPUT, InputError
from surehand.paths import IN_CHECKOUT, SHARE

SETUP = "run make setup" if IN_CHECKOUT else "install Surehand again"
REALTIME_FLAG = Path("/sys/kernel/realtime")  # the file that libfranka reads
LIBRARIES = ("coal", "mujoco", "numba", "pinocchio", "pybullet")  # compiled, so they can be installed and not load
ARM_TIMEOUT = 20.0  # s


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def run_doctor(address: str | None, robot: str | None) -> int:
    """Print a line for each check. The exit code is 0 if none failed, 1 if one did, and 2 for an unknown robot."""
    robots = sorted(path.stem for path in (SHARE / "config" / "robots").glob("*.yaml"))
    if robot is not None and robot not in robots:
        print(f"error: unknown robot {robot!r}; expected one of: {', '.join(robots)}", file=sys.stderr)
        return BAD_INPUT
    levels: Counter[str] = Counter()
    for finding in _findings(address, robot, [robot] if robot else robots):
        levels[finding.level] += 1
        print(f"{finding.level:<4}  {finding.subject}: {finding.text}", flush=True)
    print(f"Checks failed: {levels['FAIL']}." if levels["FAIL"] else "No check failed.")
    return 1 if levels["FAIL"] else 0


def _findings(address: str | None, robot: str | None, robots: list[str]) -> Iterator[Finding]:
    yield Finding("ok", "Python", f"{platform.python_version()} at {sys.executable}")
    yield from _guarded("libraries", _libraries)
    for name in robots:
        yield from _guarded(f"{name} description", _description, name)
        yield _shipped_model(name)
    yield from _guarded("ROS", _ros, bool(address))
    yield from _guarded("franky", _franky_build, bool(address))
    if address:
        yield from _guarded("real time", _realtime, address)
        yield from _guarded("arm", _arm, address, robot)


def _guarded(subject: str, check: Callable[..., Iterable[Finding]], *arguments: Any) -> Iterator[Finding]:
    try:
        yield from check(*arguments)
    except Exception as error:
        yield Finding("FAIL", subject, f"{type(error).__name__}: {error}: {SETUP}")


def unmet(requirement: str) -> str:
    """What is wrong with a requirement such as `numba>=0.68` or `franky-sim==1.0.4`, or nothing."""
    name, *bound = re.split(r"(==|>=)", requirement.replace(" ", ""), maxsplit=1)
    try:
        installed = metadata.version(name)
    except metadata.PackageNotFoundError:
        return f"{name} is missing"
    if not bound:
        return ""
    have, want = _release(installed), _release(bound[1])
    met = have == want if bound[0] == "==" else have >= want
    return "" if met else f"{name} is {installed}, but must be {''.join(bound)}"


def _release(version: str) -> list[int]:
    numbers = re.split(r"[^\d.]", version)[0].strip(".").split(".")
    return [int(number) for number in numbers] + [0] * (4 - len(numbers))


def _libraries() -> Iterator[Finding]:
    required = [requirement for requirement in metadata.requires("surehand") or () if ";" not in requirement]
    if flaws := [flaw for flaw in map(unmet, required) if flaw]:
        yield Finding("FAIL", "libraries", f"{'; '.join(flaws)}: {SETUP}")
        return
    for module in LIBRARIES:
        import_module(module)
    yield Finding("ok", "libraries", f"all {len(required)} are at a supported version")


def _description(robot: Any) -> Iterator[Finding]:
    from surehand.robot.description import urdf

    meshes = {Path(mesh.attrib["filename"]) for mesh in ElementTree.fromstring(urdf(robot)).iter("mesh")}
    if missing := sorted(mesh for mesh in meshes if not mesh.is_file()):
        yield Finding("FAIL", f"{robot} description", f"{missing[0]} is missing: reinstall its package")
    else:
        yield Finding("ok", f"{robot} description", f"the URDF and its {len(meshes)} meshes are there")


def _shipped_model(robot: str) -> Finding:
    folder = SHARE / "config" / "models" / robot
    if any(folder.glob("*")):
        return Finding("ok", f"{robot} model", str(folder))
    return Finding("FAIL", f"{robot} model", f"nothing is in {folder}: restore it, or make one with surehand pretrain")


def _ros(needed: bool) -> Iterator[Finding]:
    """A checkout sets up both. An installed package may do without ROS, and keeps its interfaces in the cache."""
    if not IN_CHECKOUT and not util.find_spec("rclpy"):
        remedy = "only a launch needs it: source ROS 2 Jazzy, or install the `ros` extra"
        yield Finding("FAIL" if needed else "note", "rclpy", f"not installed; {remedy}")
        return
    for module in ("rclpy", "surehand_msgs") if IN_CHECKOUT else ("rclpy",):
        try:
            import_module(module)
        except ImportError as error:
            yield Finding("FAIL", module, f"{error}: {SETUP}, and source ROS 2 first if this computer has its own")
        else:
            yield Finding("ok", module, "loads")


def _franky_build(needed: bool) -> Iterator[Finding]:
    try:
        import_module("franky")
    except ImportError as error:
        remedy = "a real arm needs it: run pip install franky-control==2.0.0"
        yield Finding("FAIL" if needed else "note", "franky", f"{error}; {remedy}")
        return
    server = build_server_version()
    build = f"{metadata.version('franky-control')}, for robot server version {server or 'unknown'}"
    if server == TESTED_SERVER:
        yield Finding("ok", "franky", f"{build} (FR3 system 5.9 and later)")
    else:
        yield Finding("note", "franky", f"{build}; only version {TESTED_SERVER} is tested")


def _realtime(address: str) -> Iterator[Finding]:
    from surehand.drivers.backend import is_loopback

    kernel = REALTIME_FLAG.is_file() and REALTIME_FLAG.read_text().strip() == "1"
    limits = "give your user `rtprio 99` in /etc/security/limits.conf and log in again; in Docker, --ulimit rtprio=99"
    for subject, passed, found, remedy in (
        ("real-time kernel", kernel, platform.release(), "not running: boot a PREEMPT_RT kernel"),
        ("real-time priority", _may_run_in_real_time(), "allowed", f"not allowed: {limits}"),
    ):
        if passed:
            yield Finding("ok", subject, found)
        elif is_loopback(address):
            yield Finding("note", subject, f"{remedy} (a rehearsal runs without, given hardware.realtime false)")
        else:
            yield Finding("FAIL", subject, remedy)


def _may_run_in_real_time() -> bool:
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(os.sched_get_priority_max(os.SCHED_FIFO)))
    except PermissionError:
        return False
    os.sched_setscheduler(0, *before)
    return True


def _arm(address: str, robot: str | None) -> list[Finding]:
    """Ask the arm from a thread, since libfranka can wait for ever."""
    from surehand.drivers.franky_connection import NO_ANSWER

    findings: list[Finding] = []
    asking = threading.Thread(target=lambda: findings.extend(_guarded("arm", _ask_arm, address, robot)), daemon=True)
    asking.start()
    asking.join(ARM_TIMEOUT)
    return [Finding("FAIL", "connection", NO_ANSWER)] if asking.is_alive() else findings


def _ask_arm(address: str, robot: str | None) -> Iterator[Finding]:
    from surehand.drivers.franky_connection import connect, mode_fault, model_of

    try:
        arm, _ = connect(address, realtime=False)
    except InputError as error:
        yield Finding("FAIL", "connection", str(error))
        return
    yield Finding("ok", "connection", f"{address} answers, and its server version matches this franky build")
    model = model_of(arm)
    if robot and model and model != robot:
        yield Finding("FAIL", "robot model", f"the arm is of model {model}, not {robot}: use robot:={model}")
    else:
        yield Finding("ok" if model else "note", "robot model", model or "the arm does not tell")
    state = arm.state
    remedy = mode_fault(state)
    yield Finding("FAIL" if remedy else "ok", "robot mode", remedy or state.robot_mode.name)
