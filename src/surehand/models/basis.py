"""A model that is linear in fixed features, so that its posterior is exact. As plain arrays, and packed."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from surehand.kernels.actuator import Actuator
from surehand.kernels.networks import MAX_UNITS, TILE, WIDEST_TILE
from surehand.kernels.rollout import MAX_FEATURES, Dynamics
from surehand.kernels.weights import tiled
from surehand.messages import Array
from surehand.models.ensemble import Networks, pack


def bounded(sums: Array) -> Array:
    return sums / np.sqrt(1 + sums**2)


@dataclass(frozen=True)
class Features:
    """First the units `bounded(x @ weights + biases)`. Then products of two earlier features each.

    All are within ±1, so a model stays bounded however far it is from its data.
    """

    weights: Array  # (inputs, units)
    biases: Array  # (units,)
    factors: Any  # (products, 2) indices of features

    def __call__(self, inputs: Array) -> Array:
        """(n, units + products), from (n, inputs)."""
        rows = list(bounded(self.weights.T @ inputs.T + self.biases[:, None]))
        for first, second in self.factors.astype(int):
            rows.append(rows[first] * rows[second])
        return np.array(rows).T


@dataclass(frozen=True)
class Basis(Features):
    """Each member is a draw from the posterior. It gives a mean and a log variance for each output."""

    readouts: Array  # (members, features, 2 × outputs)
    offsets: Array  # (members, 2 × outputs)
    variance_range: Array  # (2, outputs): the least and the greatest variance of a step

    def __post_init__(self) -> None:
        (inputs, units), (members, width), products = self.weights.shape, self.offsets.shape, len(self.factors)
        shapes = [(inputs, units), (units,), (products, 2), (members, units + products, width), (members, width)]
        # The kernel checks no bounds.
        if (
            [*shapes, (2, width / 2)] != [getattr(self, field.name).shape for field in fields(self)]
            or not (members and products)
            or units + products + WIDEST_TILE > MAX_FEATURES
            or width + WIDEST_TILE > MAX_UNITS
            or not ((self.factors >= 0) & (self.factors < units + np.arange(products)[:, None])).all()
        ):
            raise ValueError("its arrays do not fit together")


def pack_basis(basis: Basis, actuator: Actuator | None) -> Dynamics:
    """For the kernel, as two dense layers with the products between them."""
    units, (members, width) = len(basis.biases), basis.offsets.shape
    padding, first = -units % TILE, (np.tile(basis.weights, (members, 1, 1)), np.tile(basis.biases, (members, 1)))
    packed = pack(Networks([first], basis.variance_range), actuator)
    readout = tiled(np.insert(basis.readouts, [units] * padding, 0, axis=1), basis.offsets)
    return packed._replace(
        weights=np.hstack([packed.weights, readout]),
        sizes=np.r_[packed.sizes, width + -width % TILE],
        factors=np.ascontiguousarray(basis.factors + padding * (basis.factors >= units), np.int64),
    )
