"""What the arm's own state gives away: a contact, or that it has left a tube that was admitted."""

from collections import deque

import numpy as np

from surehand.messages import ArmState
from surehand.robot.arm import Arm
from surehand.safety.tube import Tube

CONTACT_TICKS = 2
WATCHED_TICKS = 2  # for which a tube knows the commands: the one in flight, and its own action


class Watch:
    """`contact` and `left_tube` are of the newest state."""

    def __init__(self, arm: Arm) -> None:
        self.contact = ""  # where and how hard; empty if there is none
        self.left_tube = False
        self._arm = arm
        self._admitted: deque[Tube] = deque(maxlen=WATCHED_TICKS)
        self._contact_ticks = 0

    def admit(self, tube: Tube) -> None:
        self._admitted.append(tube)

    def observe(self, state: ArmState) -> None:
        overload = np.abs(state.external_torque) / self._arm.settings.gate.contact_torque
        self._contact_ticks = self._contact_ticks + 1 if overload.max() > 1 else 0
        self.contact = ""
        if self._contact_ticks >= CONTACT_TICKS:
            joint = int(overload.argmax())
            name, torque = self._arm.joint_names[joint], abs(state.external_torque[joint])
            self.contact = f"unexpected contact or load: {torque:.1f} N m on {name}"
        self.left_tube = any(
            tube.state.session == state.session
            and (ticks := state.tick - tube.state.tick) <= WATCHED_TICKS
            and not tube.holds(state.position, ticks)
            for tube in self._admitted
        )
        # A tube says nothing more once its action was not the one applied.
        if self._admitted and not np.array_equal(self._admitted[-1].action, state.applied):
            self._admitted.clear()
