"""What the driver needs of an arm, real or simulated."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import Protocol

from surehand.messages import Array, Grip, HandState
from surehand.scene.world import World


@dataclass(frozen=True, slots=True)
class Reading:
    """The arm's sensors: (7,) each, in rad, rad/s and N m."""

    position: Array
    velocity: Array
    torque: Array  # the total, gravity included
    fault: str = ""  # the cause and its remedy, for as long as the arm cannot move
    hand: HandState = field(default_factory=HandState)


class Backend(Protocol):
    """An arm under joint control. Creating one moves nothing, and no method but `close` blocks a tick."""

    def clock(self) -> float:
        """The arm's time in s, from 0 at the first call. It may wait for a late state, but runs on over a dead link."""

    def read(self, time: float) -> Reading:
        """The sensors at `time` on that clock: a simulator runs up to it, a real arm carries its latest to it."""

    def send(self, velocity: Array) -> None:
        """Ramp towards a velocity, and brake if no other follows within the dead-man time. Zero is a stop."""

    def aim(self, target: Array) -> None:
        """The compliant mode's `send`: pull the joints towards a target at rest, until another comes."""

    def grip(self, grip: Grip) -> None:
        """Start a grip in place of any that is running. Readings show its end. A halt keeps hold of what is grasped."""

    def set_world(self, world: World) -> None:
        """Declare the held object as load. A simulator also mirrors the obstacles."""

    def recover(self) -> None:
        """Start to clear a fault. Readings show when it has gone."""

    def diagnostics(self) -> dict[str, float]:
        """Figures on the link's health."""

    def close(self) -> None:
        """Bring the arm to rest, then let go of it."""


def is_loopback(address: str) -> bool:
    """Whether an address is 127.x.y.z. A host name never counts, since it could resolve to a real arm."""
    try:
        return IPv4Address(address).is_loopback
    except ValueError:
        return False
