"""The gate's copy of the scene, which is the one that counts, and how fresh its sources are."""

import math

import numpy as np

from surehand.errors import InputError
from surehand.estimation.objects import any_lost
from surehand.messages import ArmState, Array
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.layout import Layout, cloud_shapes
from surehand.scene.obstacles import Scene
from surehand.scene.world import World

CLOUD_SOURCE = "cloud"
MAX_SOURCES = 32


class LiveScene:
    """Times are seconds on the gate's local monotonic clock."""

    def __init__(self, arm: Arm, scene: Scene) -> None:
        self.space = FreeSpace(arm, scene, arm.settings.commission)
        self._settings = arm.settings
        self._deadlines = {CLOUD_SOURCE: -math.inf} if arm.settings.cloud.required else {}

    @property
    def world(self) -> World:
        return self.space.world

    def prepare(self, world: World) -> Layout:
        """The slow half of `install`. Any thread may call it."""
        return Layout(world, self._settings.workspace)

    def install(self, layout: Layout) -> None:
        self.space = self.space.but(layout=layout)

    def restore(self, layout: Layout) -> None:
        """Take over the scene of an earlier gate. Its sources count as silent until they speak."""
        self.install(layout)
        self._deadlines |= dict.fromkeys(layout.world.sources, -math.inf)

    def set_world(self, world: World) -> None:
        self.install(self.prepare(world))

    def set_cloud(self, boxes: Array, now: float) -> None:
        """Take (n, 6) corners of the boxes that a cloud fills. The next must follow within `cloud.timeout`."""
        if np.isfinite(boxes).all():
            self.space = self.space.but(cloud=cloud_shapes(boxes))
            self._deadlines[CLOUD_SOURCE] = now + self._settings.cloud.timeout

    def drop_cloud(self) -> None:
        if self._settings.cloud.required:
            raise InputError("drop_cloud: cloud.required is set")
        self.space = self.space.but(cloud=cloud_shapes(np.empty((0, 6))))
        self._deadlines.pop(CLOUD_SOURCE, None)

    def check_promise(self, source: str, lifetime: float) -> None:
        if not 0 <= lifetime < math.inf:
            raise InputError(f"lifetime: expected a finite number of seconds, got {lifetime}")
        if (lifetime and not source) or source == CLOUD_SOURCE:
            raise InputError(f"source: a lifetime needs the name of its source, which cannot be {CLOUD_SOURCE!r}")
        if lifetime and source not in self._deadlines and len(self._deadlines) >= MAX_SOURCES:
            raise InputError(f"source: the limit is {MAX_SOURCES} sources")

    def promise(self, source: str, lifetime: float, now: float) -> None:
        """A source will speak again within its lifetime. With none, it has finished."""
        self.check_promise(source, lifetime)
        if lifetime:
            self._deadlines[source] = now + lifetime
        else:
            self._deadlines.pop(source, None)

    def lost_object(self, state: ArmState) -> str:
        """Why a tracked object may no longer be where the scene has it; empty if all are in view."""
        return any_lost(self._settings, state, self.space.layout.tracked)

    def stale(self, state: ArmState, now: float) -> str:
        """Why the scene cannot be trusted; empty if it can."""
        if self._settings.tracker.required and (cause := self.lost_object(state)):
            return cause
        late = [source for source, deadline in self._deadlines.items() if now > deadline]
        return f"the scene source {late[0]!r} is silent" if late else ""
