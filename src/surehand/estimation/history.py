"""The most recent unbroken run of states."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surehand.messages import ArmState, Array


@dataclass(frozen=True, slots=True)
class Window:
    """What was applied from a state on, and where the arm was after each action. Both are (steps, 7)."""

    start: ArmState
    actions: Array
    positions: Array

    @classmethod
    def of(cls, states: Sequence[ArmState]) -> "Window":
        actions = np.array([state.applied for state in states])[:-1]
        return cls(states[0], actions, np.array([state.position for state in states])[1:])


class History:
    def __init__(self, steps: int) -> None:
        self.window: Window | None = None  # the one that ends at the newest state
        self._steps = steps
        self._states: deque[ArmState] = deque(maxlen=steps + 1)

    @property
    def newest(self) -> ArmState | None:
        return self._states[-1] if self._states else None

    def add(self, state: ArmState) -> bool:
        """Whether the state is new. A gap starts the run again."""
        if last := self.newest:
            if state.session == last.session and state.tick <= last.tick:
                return False
            if (state.session, state.tick) != (last.session, last.tick + 1):
                self._states.clear()
        self._states.append(state)
        if len(self._states) <= self._steps:
            self.window = None
        elif self.window:  # moving it on is quicker than gathering it again
            actions = np.concatenate([self.window.actions[1:], self._states[-2].applied[None]])
            positions = np.concatenate([self.window.positions[1:], state.position[None]])
            self.window = Window(self._states[0], actions, positions)
        else:
            self.window = Window.of(self._states)
        return True
