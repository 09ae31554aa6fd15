"""Lodges the gate's latch with the driver, so that a restart of the gate does not clear it."""

from surehand_msgs import msg

from surehand.messages import Reason
from surehand.safety.gate import Gate
from surehand.safety.space import Finding
from surehand_ros import topics
from surehand_ros.stage import Stage


class KeptLatch:
    def __init__(self, node: Stage, gate: Gate) -> None:
        self.settled = False  # whether the driver has said what latch an earlier gate left, if any
        self._node, self._gate = node, gate
        self._shared: Finding | None = None
        self._publisher = node.create_publisher(msg.Latch, topics.LATCH, topics.LATCHED)
        node.create_subscription(msg.Latch, topics.KEPT_LATCH, self._restore, topics.LATCHED)

    def share(self) -> None:
        """Publish the latch if it has changed."""
        if (latch := self._gate.latch) is not self._shared:
            self._shared = latch
            message = msg.Latch(reason=str(latch.reason), detail=latch.detail) if latch else msg.Latch()
            self._publisher.publish(self._node.stamped(message))

    def _restore(self, kept: msg.Latch) -> None:
        if kept.reason and not self.settled:
            self._gate.set_latch(Reason(kept.reason), kept.detail)
        self.settled = True
