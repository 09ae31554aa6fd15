"""How an object moves when the hand pushes it. An ensemble has learned all of that; here are only its frames.

Points and directions in the horizontal plane are complex numbers, in m, so a product turns one by another.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from surehand.kernels.lanes import padded
from surehand.kernels.rollout import rollout
from surehand.messages import Array
from surehand.models.ensemble import NO_VARIANCES, Networks, pack
from surehand.scene.layout import half_size
from surehand.scene.obstacles import Obstacle

Points = Any  # a complex number, or an array of them

STRIDE = 0.012  # m: the longest motion of the hand that one step of a model is asked about
CORNER = 0.004  # m by which a box's corners are rounded, so that its outline has a normal everywhere
# What counts as one unit of each pair of inputs: the object's centre, the stride, the hand's turn and the side.
INPUT_UNITS = np.repeat([0.03, 0.006, 1.0, 4.0], 2)
GAP_UNIT = 0.006
INPUTS = 1 + len(INPUT_UNITS)


class Placing(NamedTuple):
    """An object and the hand, seen from above."""

    centre: Points
    axis: Points  # the direction of the object's x
    hand: Points  # the TCP
    facing: Points  # the direction of the hand's x

    def heading(self, angle: Array | float) -> Points:
        """The direction at an angle, rad, from that in which the hand sees the object's centre."""
        return np.exp(1j * (np.angle(self.centre - self.hand) + angle))


@dataclass(frozen=True)
class Outline:
    """An upright box or cylinder, as a rectangle that is grown by a radius. All is in m."""

    core: complex  # the rectangle's half extents
    rounding: float
    height: float

    @classmethod
    def of(cls, obstacle: Obstacle) -> "Outline":
        x, y, z = half_size(obstacle)[1]
        rounding = min(CORNER, x / 2, y / 2) if obstacle.box else x
        return cls(complex(x - rounding, y - rounding), rounding, 2 * z)

    @property
    def radius(self) -> float:
        """Of a circle around it."""
        return abs(self.core) + self.rounding

    @property
    def outputs(self) -> int:
        """How many numbers a motion has: two for the shift, and for a box one for the turn."""
        return 3 if self.core else 2

    def nearest(self, placing: Placing) -> tuple[Array, Points]:
        """The TCP's signed distance from the outline, and the direction towards it."""
        local, core = (placing.hand - placing.centre) * np.conj(placing.axis), self.core
        inside = np.minimum(np.maximum(local.real, -core.real), core.real)
        inside = inside + 1j * np.minimum(np.maximum(local.imag, -core.imag), core.imag)
        towards = inside - 1.000001 * local + 1e-12  # never zero
        distance = np.abs(towards)
        depth = np.minimum(np.maximum(np.abs(local.real) - core.real, np.abs(local.imag) - core.imag), 0)
        return distance + depth - self.rounding, towards / distance * placing.axis

    def inputs(self, placing: Placing, stride: Points) -> tuple[Array, Points]:
        """A model's (INPUTS, n) inputs for (n,) strides of the hand, and the x axis of the frame that they are in.

        That frame faces the nearest point of the outline, so what is learned holds wherever the object lies.
        """
        gap, normal = self.nearest(placing)
        back, rows = np.conj(normal), np.empty((INPUTS, len(stride)))
        side = placing.axis * back * bool(self.core)
        pairs = (placing.centre - placing.hand) * back, stride * back, np.square(placing.facing * back), side
        for index, pair in enumerate(pairs):
            rows[2 * index], rows[2 * index + 1] = pair.real, pair.imag
        rows[:-1] /= INPUT_UNITS[:, None]
        rows[-1] = gap / GAP_UNIT
        return rows, normal

    def motion(self, before: Placing, after: Placing) -> Array:
        """What a model is to give: the (outputs, n) shift, m, in the frame of its inputs, and the turn, rad."""
        shift = (after.centre - before.centre) * np.conj(self.nearest(before)[1])
        return np.array([shift.real, shift.imag, np.angle(after.axis / before.axis)])[: self.outputs]


class ObjectModel:
    """It keeps no state, so threads may share it."""

    def __init__(self, networks: Networks, outline: Outline) -> None:
        self.outline = outline
        # The kernel adds its outputs to a state, which is also its first input. Here that state is zero.
        (weight, bias), *others = networks.layers
        first = np.pad(weight, ((0, 0), (outline.outputs, 0), (0, 0))), bias
        self._dynamics = pack(Networks([first, *others], networks.variance_range), None)
        self._members = np.array([[member, member + 1] for member in range(len(weight))])

    def step(self, placing: Placing, stride: Points) -> tuple[Placing, Array]:
        """The mean placings after (n,) strides, and the (n,) epistemic deviation of the object's shift, m."""
        (inputs, normal), count, size = self.outline.inputs(placing, stride), len(stride), self.outline.outputs
        batch = np.zeros((1, INPUTS, padded(count)), np.float32)
        batch[0, :, :count] = inputs
        start = np.zeros((size, padded(count)), np.float32)
        motions = np.empty((len(self._members), 1, *start.shape), np.float32)
        noise = np.zeros((len(self._members), 1, size), np.float32)
        rollout(self._dynamics, start, batch, self._members, noise, motions, NO_VARIANCES)
        mean = (motions := motions[:, 0, :, :count]).mean(axis=0)
        doubt = np.sqrt(np.square(motions[:, :2] - mean[:2]).sum(axis=(0, 1)) / len(motions))
        axis = placing.axis * np.exp(1j * mean[2]) if size > 2 else placing.axis
        centre = placing.centre + normal * (mean[0] + 1j * mean[1])
        return Placing(centre, axis, placing.hand + stride, placing.facing), doubt
