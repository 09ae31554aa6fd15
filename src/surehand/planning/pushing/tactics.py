"""Where a stroke starts and which way the hand then goes: to a goal through the learned model, or at play.

An action is the hand's heading over one stride, as an angle from the direction to the object's centre.
"""

import math
from typing import Protocol

import numpy as np

from surehand.messages import Array
from surehand.models.pushed import STRIDE, ObjectModel, Placing, Points
from surehand.planning.optimizers import Optimizer
from surehand.planning.pushing.ground import WANTED_ROOM, Ground
from surehand.planning.receding import Receding
from surehand.settings import Settings

SPEED, CRAWL, SETTLING_TIME = 0.1, 0.02, 0.5  # m/s, m/s and s
WIDEST_ANGLE = 0.9  # rad
STRIDES, FIRST_STRIDES = 10, 18  # looked ahead during a stroke, and before it
SAMPLES, ITERATIONS, SPREAD = 32, 2, 0.4
FIRST_ANGLES = np.linspace(-0.6, 0.6, 7)
DOUBT_WEIGHT, ANGLE_WEIGHT, CRAMPED_WEIGHT = 0.5, 0.01, 0.3  # m of cost for each m, rad² and m
LEAST_GAIN, GAIN_SHARE = 0.002, 0.25  # m, and of the distance in view, for which a stroke goes on
PLAY_RADIUS, PLAY_ROOM = 0.12, 0.03  # m: around where the object began, and kept from all else
PLAY_SWERVE, PLAY_MEMORY = 0.22, 0.85  # rad in each step of the angle's random walk, and the share that it keeps
PLAY_STROKE = 25  # steps


class Tactics(Protocol):
    def costs(self, starts: Placing, ground: Ground) -> Array:
        """(n,) for starting a stroke from each placing, in m. Any thread may call it."""

    def begin(self) -> None:
        """A stroke starts."""

    def velocity(self, placing: Placing, ground: Ground, deadline: float) -> complex:
        """The hand's, m/s, until the next call. Zero ends the stroke."""


class ToGoal:
    def __init__(self, model: ObjectModel, settings: Settings) -> None:
        self._model = model
        optimizer = Optimizer(settings.planner.optimizer, STRIDES, SAMPLES, ITERATIONS, settings.seed)
        widest = np.full(1, WIDEST_ANGLE)
        self._search = Receding(optimizer, STRIDES, -widest, widest, SPREAD)

    def costs(self, starts: Placing, ground: Ground) -> Array:
        hand, facing = np.repeat([starts.hand, starts.facing], len(FIRST_ANGLES), axis=1)
        many = starts._replace(hand=hand, facing=facing)
        angles = np.tile(FIRST_ANGLES, (FIRST_STRIDES, len(starts.hand)))
        costs = self._rated(many, angles, ground, ground.ahead(starts.centre)[0])[0]
        return costs.reshape(-1, len(FIRST_ANGLES)).min(axis=1)

    def begin(self) -> None:
        self._search.forget()

    def velocity(self, placing: Placing, ground: Ground, deadline: float) -> complex:
        (target, left), tried = ground.ahead(placing.centre), []

        def cost(batch: Array) -> Array:
            tried.append(self._rated(placing, batch[:, 0], ground, target))
            return tried[-1][0]

        angle = float(self._search.plan(cost, deadline)[0, 0])
        (costs, nearest), distance = tried[-1], abs(target - placing.centre)
        if not distance - nearest[costs.argmin()] > max(LEAST_GAIN, GAIN_SHARE * min(distance, STRIDES * STRIDE)):
            return 0j
        return complex(placing.heading(angle)) * min(SPEED, max(CRAWL, left / SETTLING_TIME))

    def _rated(self, start: Placing, angles: Array, ground: Ground, target: complex) -> tuple[Array, Array]:
        """For (strides, n) angles, the (n,) costs and how near the object comes to the target, both in m.

        A stroke can end anywhere, so what follows its nearest point, or a lack of room, does not count.
        """
        placing, centres, doubts = start, [np.full(angles.shape[1], start.centre)], []
        for angle in angles:
            placing, doubt = self._model.step(placing, STRIDE * placing.heading(angle))
            centres.append(placing.centre)
            doubts.append(doubt)
        path, distance = np.array(centres), abs(target - start.centre)
        room = ground.room(path[1:])
        is_barred = np.logical_or.accumulate(room < ground.least_room)
        nearest = np.minimum.accumulate(np.where(is_barred, distance, _distances(path, target)).clip(max=distance))
        counts = np.arange(len(angles))[:, None] <= nearest.argmin(axis=0)
        cramped = np.maximum(min(WANTED_ROOM, float(ground.room(target))) - room, 0)
        burdens = DOUBT_WEIGHT * np.array(doubts) + (ANGLE_WEIGHT * angles**2 + CRAMPED_WEIGHT * cramped) / len(angles)
        costs = nearest[-1] + 0.5 * nearest.mean(axis=0) + (counts * burdens).sum(axis=0)
        return np.nan_to_num(costs, nan=math.inf), nearest[-1]


def _distances(path: Points, target: complex) -> Array:
    """From a target to each segment of a path."""
    steps, offsets = np.diff(path, axis=0), target - path[:-1]
    shares = (offsets * np.conj(steps)).real / (np.square(np.abs(steps)) + 1e-12)
    return np.abs(offsets - shares.clip(0, 1) * steps)


class AtPlay:
    """Random strokes. It knows nothing of how the object moves, and ends a stroke when it sees it stray."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self.begin()

    def costs(self, starts: Placing, ground: Ground) -> Array:
        homewards = (starts.heading(0.0) * np.conj(ground.goal - starts.centre)).real
        return self._random.uniform(0, PLAY_RADIUS / 2, len(starts.hand)) - homewards

    def begin(self) -> None:
        self._angle, self._steps = self._random.normal(0, PLAY_SWERVE), 0

    def velocity(self, placing: Placing, ground: Ground, deadline: float) -> complex:
        self._steps += 1
        self._angle = PLAY_MEMORY * self._angle + self._random.normal(0, PLAY_SWERVE)
        heading = complex(placing.heading(np.clip(self._angle, -WIDEST_ANGLE, WIDEST_ANGLE)))
        places = placing.centre + np.array([0, 2 * STRIDE * placing.heading(0.0)])
        (room, next_room), (away, next_away) = ground.room(places), np.abs(places - ground.goal)
        strays = next_room < min(room, PLAY_ROOM) or next_away > max(away, PLAY_RADIUS)
        return 0j if strays or self._steps > PLAY_STROKE else SPEED * heading
