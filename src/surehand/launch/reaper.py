"""Stops a launch's processes. It is a process of its own, so that it still does when the launcher is killed.

Each line on standard input replaces the process groups to stop: a JSON list of stages, each a list of ids.
An empty line, or the end of input, stops them stage by stage.
"""

import json
import os
import signal
import sys
import time

GRACE_S = 3.0


def signal_group(group: int, number: int) -> bool:
    """Signal a process group, and say whether it still exists."""
    try:
        os.killpg(group, number)
    except ProcessLookupError:
        return False
    return True


def stop(groups: list[int]) -> None:
    """Ask the groups to end, and kill those that have not after the grace time."""
    for group in groups:
        signal_group(group, signal.SIGTERM)
        signal_group(group, signal.SIGCONT)
    deadline = time.monotonic() + GRACE_S
    while groups and time.monotonic() < deadline:
        time.sleep(0.01)
        groups = [group for group in groups if signal_group(group, 0)]
    for group in groups:
        signal_group(group, signal.SIGKILL)


def main() -> None:
    # A service manager signals every process at once; this one must outlast the others.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stages = []
    while line := sys.stdin.readline().strip():
        stages = json.loads(line)
    for groups in stages:
        stop(groups)


if __name__ == "__main__":
    main()
