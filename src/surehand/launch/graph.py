"""The running processes of a launch."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import IO, Any, Self

from surehand.launch import reaper
from surehand.launch.reader import Process

STOPS_FIRST = "driver"


class Graph:
    """Starts every process on entry, and on exit stops the driver, and so the arm, before the others.

    `output` is a file for what the processes print; by default they share this process's streams.
    """

    def __init__(self, processes: Iterable[Process], output: IO[Any] | None = None) -> None:
        self.processes = {process.name: process for process in processes}
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._output = output

    def __enter__(self) -> Self:
        command = [sys.executable, "-I", "-S", reaper.__file__]
        self._reaper = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        try:
            for name in self.processes:
                self.start(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._tell_reaper("")
        while self._reaper.poll() is None:
            # An ended child counts as running until it is collected.
            for child in self.running.values():
                child.poll()
            time.sleep(0.01)
        self._reaper.communicate()
        for name in list(self.running):
            self.kill(name)

    def start(self, name: str) -> None:
        """Start a process, killing it first if it runs."""
        if name in self.running:
            self.kill(name)
        process = self.processes[name]
        # In a session of its own, the terminal's Ctrl-C reaches only the launcher, which keeps the order.
        self.running[name] = subprocess.Popen(
            process.argv,
            env=process.env,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )
        self._update_reaper()

    def send_signal(self, name: str, number: int) -> None:
        """Signal a process and its children. SIGSTOP freezes it, and SIGCONT lets it go on."""
        reaper.signal_group(self.running[name].pid, number)

    def kill(self, name: str) -> None:
        """End a process and its children at once."""
        self.send_signal(name, signal.SIGKILL)
        self.running.pop(name).wait()
        self._update_reaper()

    def collect_ended(self) -> dict[str, int]:
        """The exit status of each process that has ended by itself since the last call."""
        ended = {name: status for name, child in self.running.items() if (status := child.poll()) is not None}
        for name in ended:
            self.kill(name)
        return ended

    def _update_reaper(self) -> None:
        first = [child.pid for name, child in self.running.items() if name == STOPS_FIRST]
        others = [child.pid for name, child in self.running.items() if name != STOPS_FIRST]
        self._tell_reaper(json.dumps([first, others]))

    def _tell_reaper(self, line: str) -> None:
        if self._reaper.stdin and self._reaper.poll() is None:
            self._reaper.stdin.write(f"{line}\n".encode())
