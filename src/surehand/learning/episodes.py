"""Closed-loop episodes, and the windows in them that calibration counts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from surehand.estimation.history import Window
from surehand.messages import ArmState
from surehand.robot.arm import Arm
from surehand.safety.score import is_moving

Episode = Sequence[ArmState]

LEAST_STOP_SPEED = 0.05  # rad/s


def _unbroken(states: Episode) -> bool:
    return all((b.session, b.tick) == (a.session, a.tick + 1) for a, b in pairwise(states))


def moving_windows(arm: Arm, episode: Episode) -> Iterator[Window]:
    """Disjoint windows in which the arm moves."""
    for first in range(0, len(episode) - arm.window, arm.window):
        states = episode[first : first + arm.window + 1]
        if _unbroken(states) and is_moving(window := Window.of(states)):
            yield window


def stop_windows(arm: Arm, episode: Episode) -> Iterator[Window]:
    """Windows shaped like the gate's tube: commands for a tick and the dead-man time, then a stop from speed."""
    speeds = np.array([np.abs(state.applied).max() for state in episode])
    for first in range(len(episode) - arm.window if arm.window > arm.hold + 1 else 0):  # else no stop fits
        last_command, end = first + arm.hold, first + arm.window
        stops = speeds[last_command] >= LEAST_STOP_SPEED and not speeds[last_command + 1 : end].any()
        if stops and _unbroken(states := episode[first : end + 1]):
            yield Window.of(states)
