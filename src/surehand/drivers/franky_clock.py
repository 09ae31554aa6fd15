"""The real arm's time."""

from time import monotonic

POLL = 0.004  # s between looks at the arm's state
LONGEST_TICK = 0.05  # s


class ArmClock:
    """The arm's time in s, pieced together from its states, and from the host's clock where they fail."""

    def __init__(self) -> None:
        self.heard = 0.0  # the time of the latest state
        self.silence = 0.0  # how long the next one has been awaited
        self._told = 0.0
        self._looked = monotonic()

    def hear(self, elapsed: float | None) -> None:
        """Note a state `elapsed` s after the last one, or the first after a gap of unknown length."""
        self.heard = max(self.heard, self._told) if elapsed is None else self.heard + elapsed
        self.silence, self._looked = 0.0, monotonic()

    def now(self, wait_for_arm: bool) -> float:
        host = monotonic()
        self.silence += min(host - self._looked, LONGEST_TICK)  # a pause of this process is no silence of the arm
        self._looked = host
        self._told = max(self._told, self.heard + (min(self.silence, 1.5 * POLL) if wait_for_arm else self.silence))
        return self._told
