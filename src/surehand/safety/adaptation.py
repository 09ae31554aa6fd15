"""Step 3 of the gate: a finite multiplier on the bound, raised by misses and worn down by covered motion."""

import math
from collections import deque

LEAST_RISE = 1.15
FULL_SPEED_MULTIPLIER = 4.0  # the largest that leaves the speed cap whole
CRAWL_SHARE = 0.1
MAX_MULTIPLIER = FULL_SPEED_MULTIPLIER / CRAWL_SHARE**2
RECENT_WINDOWS = 3000


class Adaptation:
    def __init__(self, alpha: float, window: int) -> None:
        self.multiplier = 1.0
        self.windows = self.misses = 0  # in motion, ever
        self.exhausted = False  # even a crawl inside the widest tube was missed
        # One miss outweighs 2 / α covered windows, so in the long run at most α / 2 of them are missed.
        self._decay = LEAST_RISE ** (-alpha / 2)
        self._window = window
        self._windows_at_a_crawl = 0
        self._earlier: deque[float] = deque(maxlen=window)  # the multiplier before each of the last updates
        self._recent: deque[bool] = deque(maxlen=RECENT_WINDOWS)

    def update(self, excess: float, moving: bool) -> None:
        """Take in a finished window, by its score as a multiple of the calibrated bound."""
        self._earlier.append(self.multiplier)
        missed = not excess <= self.multiplier
        crawling = self.multiplier > MAX_MULTIPLIER / LEAST_RISE
        self._windows_at_a_crawl = self._windows_at_a_crawl + 1 if crawling else 0
        if moving:
            self._recent.append(missed)
            self.windows, self.misses = self.windows + 1, self.misses + missed
        if missed:
            # Windows overlap, so those that began before the arm had slowed do not count against the crawl.
            self.exhausted |= self._windows_at_a_crawl > 2 * self._window and not excess <= MAX_MULTIPLIER
            self.multiplier = min(MAX_MULTIPLIER, LEAST_RISE * excess)
        elif moving:
            self.multiplier = max(1.0, self.multiplier * self._decay)

    def excuse(self) -> None:
        """Take back the misses of the last window: something struck or stopped the arm, which no model foresees."""
        self.multiplier = min(self.multiplier, self._earlier[0]) if self._earlier else self.multiplier

    def forgive(self) -> None:
        """Let the arm try its crawl again. The tube stays as wide."""
        self.exhausted, self._windows_at_a_crawl = False, 0

    @property
    def speed_share(self) -> float:
        return min(1.0, math.sqrt(FULL_SPEED_MULTIPLIER / self.multiplier))

    @property
    def miss_rate(self) -> float:
        return self._recent.count(True) / max(len(self._recent), 1)
