"""The scene while the stack runs."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pinocchio as pin

from surehand.errors import InputError
from surehand.scene.obstacles import Obstacle, Scene
from surehand.schema import Number, unknown

Poses = Mapping[str, tuple[float, ...]]  # by name: a position, m, and a quaternion x y z w
SAME_POSITION, SAME_TURN = 0.005, 0.05  # m and rad: beyond what is left of a tracker's noise


class World(Scene):
    """Each edit gives a new world, with the next revision."""

    held: Obstacle | None = None  # placed in the frame of the hand's own TCP
    time: Number = 0.0  # s on the arm's clock, at which moving obstacles are at their positions
    sources: tuple[str, ...] = ()  # those that have promised to keep it up to date
    revision: int = 0

    @classmethod
    def of(cls, scene: Scene) -> "World":
        return cls.model_construct(scene=scene.scene, floor=scene.floor, allowed=scene.allowed)

    def find(self, name: str, field: str) -> Obstacle:
        for obstacle in self.scene:
            if obstacle.name == name:
                return obstacle
        raise InputError(f"{field}: {unknown('obstacle', name, (each.name for each in self.scene if each.name))}")

    def edited(
        self,
        time: float,
        put: Iterable[Obstacle] = (),
        remove: Iterable[str] = (),
        allow: Iterable[str] = (),
        disallow: Iterable[str] = (),
    ) -> Self:
        """Add or replace obstacles by name, remove others, and change what the hand may touch."""
        put, held = list(put), self.held
        names = {obstacle.name for obstacle in put}
        if "" in names:
            raise InputError("obstacles: each needs a name")
        if held and held.name in names:
            raise InputError(f"obstacles: {held.name!r} is in the hand")
        removed = {name if held and name == held.name else self.find(name, "remove").name for name in remove}
        forbidden = removed | {self.find(name, "disallow").name for name in disallow}
        world = self._next(
            scene=[*(moved(each, time - self.time) for each in self.scene if each.name not in removed | names), *put],
            allowed=[name for name in dict.fromkeys([*self.allowed, *allow]) if name not in forbidden],
            held=None if held and held.name in removed else held,
            time=time,
        )
        if world.held:  # it may slip out at any tick, and the scene's limits must then still hold
            world.let_go(pin.SE3.Identity())
        return world

    def promised_by(self, source: str, promised: bool) -> Self:
        """The same revision, with a source's promise made or ended."""
        others = [each for each in self.sources if each != source]
        return self.model_copy(update={"sources": (*others, source) if promised else tuple(others)})

    def seen(self, poses: Poses) -> Self:
        """The same revision, with its tracked objects where they were last seen."""
        return self.model_copy(update={"scene": tuple(seen(each, poses) for each in self.scene)}) if poses else self

    def retimed(self, old_time: float, new_time: float) -> Self:
        """The same world on a clock that has jumped."""
        return self._next(time=self.time + new_time - old_time)

    def picked_up(self, name: str, hand: pin.SE3) -> Self:
        """Move an object into the hand, whose fingers centre it between them."""
        in_hand = hand.actInv(placement(obstacle := self.find(name, "object")))
        in_hand.translation = in_hand.translation * [1, 0, 1]
        scene, allowed = [each for each in self.scene if each.name != name], set(self.allowed) - {name}
        return self._next(scene=scene, allowed=sorted(allowed), held=placed(obstacle, in_hand))

    def let_go(self, hand: pin.SE3) -> Self:
        """Leave the held object where it is."""
        assert self.held
        return self._next(scene=[*self.scene, placed(self.held, hand * placement(self.held))], held=None)

    def _next(self, **changes: Any) -> Self:
        return self.parse(dict(self) | changes | {"revision": self.revision + 1})


def placement(obstacle: Obstacle) -> pin.SE3:
    return pin.XYZQUATToSE3(np.array(obstacle.position + obstacle.orientation))


def placed(obstacle: Obstacle, pose: pin.SE3) -> Obstacle:
    return _at(obstacle, tuple(pin.SE3ToXYZQUAT(pose).tolist()))


def seen(obstacle: Obstacle, poses: Poses) -> Obstacle:
    return _at(obstacle, poses[obstacle.name]) if obstacle.tracked and obstacle.name in poses else obstacle


def _at(obstacle: Obstacle, numbers: tuple[float, ...]) -> Obstacle:
    return obstacle.model_copy(update={"position": numbers[:3], "orientation": numbers[3:]})


def same_place(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    """Of two `Poses` entries."""
    return math.dist(a[:3], b[:3]) <= SAME_POSITION and bool(abs(np.dot(a[3:], b[3:])) >= math.cos(SAME_TURN / 2))


def moved(obstacle: Obstacle, seconds: float) -> Obstacle:
    if not any(obstacle.velocity):
        return obstacle
    position = np.clip(np.array(obstacle.position) + seconds * np.array(obstacle.velocity), -100, 100)
    return obstacle.model_copy(update={"position": tuple(position.tolist())})
