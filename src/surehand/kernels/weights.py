"""Other layouts of a packed model's weights."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from surehand.kernels.rollout import INPUT_LEVELS, TILE, Dynamics, Floats


def layers(dynamics: Dynamics) -> Iterator[tuple[Floats, Floats]]:
    """Each layer's (members, inputs, outputs) weights and (members, outputs) biases, padded to whole tiles."""
    members, rest = len(dynamics.weights), dynamics.weights
    for inputs, outputs in pairwise(dynamics.sizes):
        tiles, rest = np.split(rest, [(1 + inputs) * outputs], axis=1)
        rows = tiles.reshape(members, -1, 1 + inputs, TILE).swapaxes(1, 2).reshape(members, 1 + inputs, outputs)
        yield rows[:, 1:], rows[:, 0]


def quantised(dynamics: Dynamics) -> Dynamics:
    """The model with its layers in 16-bit integers, which some processors multiply two at a time.

    The first layer stays in float32, as it takes small differences of large inputs. For each TILE of outputs,
    `pairs` holds the biases, the scales, and then a row for each two inputs.
    """
    if len(dynamics.leanings):  # a process's sums cancel too finely for integers
        return dynamics
    tiles = []
    for weight, bias in list(layers(dynamics))[1:]:
        (members, inputs, outputs), size = weight.shape, np.abs(weight, dtype=float)
        # The finest step at which each weight fits 16 bits, and no sum can overflow 32 even after rounding.
        step = np.maximum(size.max(axis=1) / (2**15 - 1), size.sum(axis=1) / (2**31 / INPUT_LEVELS - inputs))
        whole = np.rint(weight / np.maximum(step, 1e-300)[:, None]).astype(np.int16)
        pairs = np.stack([whole[:, 0::2], whole[:, 1::2]], axis=-1).view(np.float32)[..., 0]
        rows = np.concatenate([np.stack([bias, step / INPUT_LEVELS], axis=1, dtype=np.float32), pairs], axis=1)
        tiles.append(rows.reshape(members, -1, outputs // TILE, TILE).swapaxes(1, 2).reshape(members, -1))
    return dynamics._replace(pairs=np.concatenate(tiles, axis=1)) if tiles else dynamics
