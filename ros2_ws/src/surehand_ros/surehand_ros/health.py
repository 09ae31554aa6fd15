"""A node's line in /diagnostics."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

TOLERATED_MISSES = 0.1  # of the ticks since the last report


class Health:
    def __init__(self, name: str, arm: str, rate: float) -> None:
        self.missed_ticks = self.refused_inputs = 0
        self._name, self._arm, self._rate = name, arm, rate
        self._latencies: list[float] = []
        self._last: tuple[int, int] | None = None
        self._since = time.monotonic()

    def served(self, session: int, tick: int, began: float) -> None:
        """Note that the work on a tick, begun at a `time.monotonic`, is done."""
        self._latencies.append(time.monotonic() - began)
        if self._last and self._last[0] == session:
            self.missed_ticks += max(0, tick - self._last[1] - 1)
        self._last = session, tick

    def report(self, fault: str, figures: Mapping[str, Any]) -> DiagnosticStatus:
        """The status since the last report."""
        now, latencies = time.monotonic(), 1000 * np.array(self._latencies or [0.0])
        rate = len(self._latencies) / (now - self._since)
        self._since, self._latencies = now, []
        values = {
            "rate_hz": f"{rate:.1f}",
            "latency_p50_ms": f"{np.median(latencies):.2f}",
            "latency_max_ms": f"{latencies.max():.2f}",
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
