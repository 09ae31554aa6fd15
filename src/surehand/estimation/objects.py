"""Tracked objects: from a tracker's noisy, late and sometimes wrong poses to a state for each."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pinocchio as pin

from surehand.errors import InputError
from surehand.messages import ArmState, Array, ObjectState
from surehand.robot.arm import Arm
from surehand.robot.tcp import tcp_path
from surehand.scene.layout import half_size
from surehand.scene.obstacles import Obstacle, Scene
from surehand.schema import Number, Point, Quaternion, Schema, unknown
from surehand.settings import Settings

DRIFT = 0.02  # m/s at which an object may creep by itself
HAND_REACH = 0.06  # m from an object within which the TCP may be moving it
JUMP_DISTANCE, JUMP_SIGMAS, JUMP_ANGLE = 0.02, 4.0, 0.5  # m, plus so many deviations; or rad
CONFIRMATIONS = 4  # poses in a row that must agree before a jump is believed
UP = np.array([0.0, 0.0, 1.0])


class Sighting(Schema):
    """One pose from a tracker, in the base frame."""

    position: Point
    orientation: Quaternion
    age: Number = 0.0  # s before the newest tick


@dataclass
class _Track:
    obstacle: Obstacle
    state: ObjectState
    variance: float = math.inf  # m²
    doubted: tuple[Array, ...] = ()  # the newest poses, while they agree with each other and not with the state


class ObjectFilter:
    """A Kalman filter on each pose. It averages while the hand is away, and follows as fast as the hand moves."""

    def __init__(self, arm: Arm) -> None:
        self._arm, self._tracker = arm, arm.settings.tracker
        self._tracks: dict[str, _Track] = {}
        self._hand: deque[Array] = deque(maxlen=2 * arm.settings.ticks(self._tracker.timeout))  # time and TCP
        tcp_path(arm, np.array([arm.settings.start]))  # compiles before the first tick

    @property
    def states(self) -> tuple[ObjectState, ...]:
        return tuple(track.state for track in self._tracks.values())

    def set_scene(self, scene: Scene) -> None:
        """Follow the scene's tracked objects. One that the scene has placed anew starts again from there."""
        tracks = {}
        for each in (each for each in scene.scene if each.tracked):
            old = self._tracks.get(each.name)
            if old and _same_start(old.obstacle, each):
                tracks[each.name] = old
            else:
                pose, jumps = np.array(each.position + each.orientation), old.state.jumps + 1 if old else 0
                tracks[each.name] = _Track(each, ObjectState(each.name, pose, -math.inf, jumps))
        self._tracks = tracks

    def advance(self, time: float, position: Array) -> None:
        """Note a tick's time on the arm's clock, s, and its joint positions."""
        if self._hand and time <= self._hand[-1][0]:  # the driver has restarted, and its clock with it
            self._hand.clear()
            for track in self._tracks.values():
                track.state, track.variance = replace(track.state, time=-math.inf), math.inf
        if self._tracks:
            self._hand.append(np.r_[time, tcp_path(self._arm, position[None])[0]])

    def refuse(self, name: str, cause: str) -> None:
        """Keep why a pose was not used, for whoever then misses the object."""
        if track := self._tracks.get(name):
            track.state = replace(track.state, flaw=cause)

    def see(self, name: str, sighting: Sighting) -> None:
        """Take a pose in, or raise an InputError. One that is out of order, or a lone jump, is passed over."""
        if (track := self._tracks.get(name)) is None:
            raise InputError(unknown("tracked object", name, self._tracks))
        if not self._hand:  # no tick has come to date it by
            return
        if abs(sighting.age) > self._tracker.timeout:
            raise InputError(
                f"header.stamp: it is {abs(sighting.age):.3g} s {'old' if sighting.age > 0 else 'ahead'}; "
                "synchronise the clocks, or leave the stamp zero"
            )
        time = float(self._hand[-1][0]) - max(sighting.age, -self._arm.settings.period)
        if time > track.state.time:
            self._update(track, _without_spin(track.obstacle, sighting), time)

    def _update(self, track: _Track, pose: Array, time: float) -> None:
        state, noise = track.state, self._tracker.noise**2
        doubt = track.variance + self._motion(track, time) ** 2
        if math.isinf(doubt):
            track.state, track.variance = ObjectState(state.name, pose, time, state.jumps), noise
        elif _agree(state.pose, pose, math.sqrt(doubt + noise)):
            gain = doubt / (doubt + noise)
            track.state = ObjectState(state.name, _blend(state.pose, pose, gain), time, state.jumps)
            track.variance, track.doubted = gain * noise, ()
        else:
            continues = track.doubted and _agree(track.doubted[-1], pose, math.sqrt(2 * noise))
            track.doubted = (*track.doubted, pose) if continues else (pose,)
            track.state = replace(state, flaw="its poses jump about")
            if len(track.doubted) >= CONFIRMATIONS:
                track.state = ObjectState(state.name, pose, time, state.jumps + 1)
                track.variance, track.doubted = noise, ()

    def _motion(self, track: _Track, time: float) -> float:
        """How far the object may have gone between its state and a time, m."""
        elapsed = min(time - track.state.time, self._tracker.timeout)
        times, *axes = np.array(self._hand).T
        before, after = np.array([np.interp([time - elapsed, time], times, axis) for axis in axes]).T
        reach = np.linalg.norm(half_size(track.obstacle)[1]) + HAND_REACH
        is_near = np.linalg.norm(after - track.state.pose[:3]) < reach
        return float(DRIFT * elapsed + is_near * np.linalg.norm(after - before))


def lost(settings: Settings, state: ArmState, name: str) -> str:
    """Why a state's pose of an object is not up to date; empty if it is."""
    seen, timeout = state.tracked(name), settings.tracker.timeout
    if seen and state.tick * settings.period - seen.time <= timeout:
        return ""
    since = f" for {timeout:g} s" if seen and math.isfinite(seen.time) else ""
    cause = f": {seen.flaw}" if seen and seen.flaw else ""
    return f"no usable pose has come on scene/objects/{name}{since}{cause}"


def any_lost(settings: Settings, state: ArmState, obstacles: Iterable[Obstacle]) -> str:
    """`lost`, for the first of the tracked obstacles that is."""
    return next(filter(None, (lost(settings, state, each.name) for each in obstacles if each.tracked)), "")


def _same_start(a: Obstacle, b: Obstacle) -> bool:
    """A pose that has been through a message may differ by rounding."""
    return half_size(a) == half_size(b) and np.allclose(a.position + a.orientation, b.position + b.orientation)


def _without_spin(obstacle: Obstacle, sighting: Sighting) -> Array:
    """(7,). Trackers cannot tell how a round object is turned about its own axis, so that turn is dropped."""
    turn = pin.Quaternion(np.array(sighting.orientation))
    if not obstacle.box:
        turn = pin.Quaternion.FromTwoVectors(UP, turn.matrix()[:, 2] if obstacle.cylinder else UP)
    return np.r_[sighting.position, turn.coeffs()]


def _agree(a: Array, b: Array, deviation: float) -> bool:
    near = np.linalg.norm(a[:3] - b[:3]) <= JUMP_DISTANCE + JUMP_SIGMAS * deviation
    return bool(near and abs(a[3:] @ b[3:]) >= math.cos(JUMP_ANGLE / 2))


def _blend(a: Array, b: Array, share: float) -> Array:
    turn = a[3:] + share * (math.copysign(1, a[3:] @ b[3:]) * b[3:] - a[3:])
    return np.r_[a[:3] + share * (b[:3] - a[:3]), turn / np.linalg.norm(turn)]
