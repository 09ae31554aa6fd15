"""The arm of `franky_sim_faults` in a child process, at a loopback address of its own.

with Rig() as rig:
    backend = FrankyBackend(Arm(rig.settings()))
    rig.reflex()
"""

import multiprocessing
import secrets
import subprocess
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import franky_sim_faults
from surehand.settings import READY, Settings

TIMEOUT = 60.0  # s


class History(NamedTuple):
    """The true motion, a row for each millisecond of the arm's time. Joint arrays are (steps, 7)."""

    time: np.ndarray  # the arm's, s
    position: np.ndarray
    velocity: np.ndarray
    commanded: np.ndarray  # the velocity that the client's 1 kHz loop asked for


def free_address():
    """A loopback address that no parallel run is likely to draw."""
    return "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))


def hardware_settings(address, **changes):
    """Settings for the arm at a loopback address. The long link timeout allows for a busy machine."""
    link = {"hardware.robot_ip": address, "hardware.realtime": False, "gate.link_timeout": 2.0}
    return Settings().override({"robot": "fr3", "backend": "franky", **link, **changes})


class Rig:
    """It has the public methods of `FaultyArm`."""

    def __init__(self, start=READY):
        self.address = free_address()
        self._pipe, theirs = multiprocessing.Pipe()
        command = [sys.executable, franky_sim_faults.__file__, str(theirs.fileno()), self.address, *map(str, start)]
        self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
        theirs.close()
        self.now()

    def __getattr__(self, name):
        getattr(franky_sim_faults.FaultyArm, name)  # a misspelt name fails here, and not in the child
        return partial(self._call, name)

    def _call(self, name, *arguments):
        self._pipe.send((name, arguments))
        if not self._pipe.poll(TIMEOUT):
            raise TimeoutError(f"the rig did not answer {name}")
        return self._pipe.recv()

    def settings(self, **changes):
        return hardware_settings(self.address, **changes)

    def history(self, since=0.0):
        """The motion from a time of the arm until now, or its last two minutes."""
        rows = self._call("history", since)
        return History(rows[:, 0], *np.split(rows[:, 1:], 3, axis=1))

    def close(self):
        self._pipe.close()
        try:
            self._process.wait(TIMEOUT)
        finally:
            self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
