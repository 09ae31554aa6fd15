"""The driver's loop, for tests of a back end."""

import time

import numpy as np

TIMEOUT = 60.0  # s


class Ticker:
    """The driver's loop around any back end. A simulator that is not `paced` runs as fast as it can."""

    def __init__(self, backend, period, paced=True):
        self.backend, self.period, self.paced = backend, period, paced
        self.time = 0.0

    def tick(self, velocity=None):
        """Wait for the next tick, read the arm, and send a velocity unless it is None."""
        self.time += self.period
        if self.paced:
            while (wait := self.time - self.backend.clock()) > 0:
                time.sleep(wait)
            self.time = max(self.time, self.backend.clock() // self.period * self.period)
        reading = self.backend.read(self.time)
        if velocity is not None:
            self.backend.send(np.array(velocity, dtype=float))
        return reading

    def run(self, seconds, velocity=None):
        """Tick for a span of the arm's time, and return the last reading."""
        end = self.time + seconds - 1e-9
        return self.until(lambda _: self.time >= end, velocity)

    def until(self, condition, velocity=None):
        """Tick until a reading meets a condition, and return it."""
        deadline = time.monotonic() + TIMEOUT
        while not condition(reading := self.tick(velocity)):
            assert time.monotonic() < deadline, f"waited in vain; the last reading was {reading}"
        return reading
