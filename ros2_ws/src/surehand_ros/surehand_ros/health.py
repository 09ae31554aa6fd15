"""A node's line in /diagnostics."""

import os
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from surehand.runtime.pauses import Pauses

TOLERATED_MISSES = 0.1  # of the ticks since the last report


def spread(name: str, seconds: Sequence[float]) -> dict[str, str]:
    """The median and the largest of some durations, as figures."""
    times = [1000 * each for each in seconds] or [0.0]
    return {f"{name}_p50_ms": f"{statistics.median(times):.2f}", f"{name}_max_ms": f"{max(times):.2f}"}


class Health:
    def __init__(self, name: str, arm: str, rate: float) -> None:
        self.missed_ticks = self.refused_inputs = 0
        self.pauses = Pauses()
        self._name, self._arm, self._rate = name, arm, rate
        self._latencies: list[float] = []
        self.newest: tuple[int, int] | None = None  # the session and tick that were served last
        self._since = time.monotonic()

    def served(self, session: int, tick: int, began: float) -> None:
        """Note that the work on a tick, begun at a `time.monotonic`, is done."""
        self._latencies.append(time.monotonic() - began)
        if self.newest and self.newest[0] == session:
            self.missed_ticks += max(0, tick - self.newest[1] - 1)
        self.newest = session, tick

    def report(self, fault: str, figures: Mapping[str, Any]) -> DiagnosticStatus:
        """The status since the last report."""
        now, latencies = time.monotonic(), spread("latency", self._latencies)
        rate = len(self._latencies) / (now - self._since)
        self._since, self._latencies = now, []
        values = {
            "rate_hz": f"{rate:.1f}",
            **latencies,
            "longest_collection_ms": f"{1000 * self.pauses.longest_collection:.2f}",
            "compilations": self.pauses.compilations,
            "priority": os.sched_getparam(0).sched_priority,
            "missed_ticks": self.missed_ticks,
            "refused_inputs": self.refused_inputs,
            "fault": fault,
            **figures,
        }
        level, message = DiagnosticStatus.OK, "running"
        if fault:
            level, message = DiagnosticStatus.ERROR, fault
        elif rate < (1 - TOLERATED_MISSES) * self._rate:
            level, message = DiagnosticStatus.WARN, f"serving {rate:.0f} of {self._rate:g} ticks a second"
        pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return DiagnosticStatus(level=level, name=self._name, message=message, hardware_id=self._arm, values=pairs)
