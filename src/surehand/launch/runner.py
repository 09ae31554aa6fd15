"""`surehand launch`: runs a launch file until it is interrupted."""

import signal
import sys
import time
from collections.abc import Iterable

from surehand.errors import BAD_INPUT, InputError
from surehand.launch import workspace
from surehand.launch.graph import Graph
from surehand.launch.reader import Process, read
from surehand.paths import SHARE
from surehand.schema import unknown

LAUNCHES = ("sim", "hardware", "rehearsal")


def launch(name: str, arguments: list[str]) -> int:
    """Run a launch with `name:=value` arguments, and return the exit status."""
    return supervise(resolve(name, arguments))


def resolve(name: str, arguments: Iterable[str] = ()) -> list[Process]:
    """The processes of a launch, ready to start. Builds the ROS packages if they are out of date."""
    if name not in LAUNCHES:
        raise InputError(unknown("launch", name, LAUNCHES))
    path, values = SHARE / "launch" / f"{name}.launch.xml", parse_arguments(arguments)
    read(path, values, {})  # A mistake should not wait for a build.
    workspace.build()
    return read(path, values, workspace.environment())


def parse_arguments(arguments: Iterable[str]) -> dict[str, str]:
    """Split `name:=value` words. As with `ros2 launch`, the last value of a name wins."""
    values = {}
    for argument in arguments:
        name, _, value = argument.partition(":=")
        if not (name and value and value.isprintable()):
            raise InputError(f"argument {argument!r}: expected name:=value, on one line")
        values[name] = value
    return values


def supervise(processes: Iterable[Process]) -> int:
    """Run until Ctrl-C or SIGTERM. Returns 2 if a process refused its input, 1 if one died, and otherwise 0."""
    interrupts: list[int] = []
    handlers = {
        number: signal.signal(number, lambda received, _: interrupts.append(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    outcome = 0
    try:
        with Graph(processes) as graph:
            while graph.running and not interrupts:
                for name, status in graph.collect_ended().items():
                    if status == BAD_INPUT:
                        print(f"surehand: {name} refused its input, so the launch ends", file=sys.stderr)
                        return BAD_INPUT
                    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                    print(f"surehand: {name} ended ({cause}); the other nodes keep running", file=sys.stderr)
                    if status:
                        outcome = 1
                time.sleep(0.02)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return outcome
