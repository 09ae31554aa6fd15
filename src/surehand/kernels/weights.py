"""The layouts of a packed model's weights."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from surehand.kernels.lanes import FAST_PAIRS, WIDTH, Floats, aligned
from surehand.kernels.networks import TILE
from surehand.kernels.pairs import GREATEST, ONE
from surehand.kernels.rollout import Dynamics
from surehand.messages import Array

SWISH_DIP = 0.28  # how far below zero swish goes


def tiled(weight: Floats, bias: Floats, tile: int = TILE) -> Floats:
    """A layer's (members, inputs, outputs) weights and (members, outputs) biases, as its part of `Dynamics.weights`."""
    rows = np.pad(np.concatenate([bias[:, None], weight], axis=1), ((0, 0), (0, 0), (0, -bias.shape[1] % tile)))
    return rows.reshape(*rows.shape[:2], -1, tile).swapaxes(1, 2).reshape(len(rows), -1).astype(np.float32)


def layers(dynamics: Dynamics) -> Iterator[tuple[Floats, Floats]]:
    """Each layer's (members, inputs, outputs) weights and (members, outputs) biases, padded to whole tiles."""
    members, rest = len(dynamics.weights), dynamics.weights
    for inputs, outputs in pairwise(dynamics.sizes):
        tiles, rest = np.split(rest, [(1 + inputs) * outputs], axis=1)
        rows = tiles.reshape(members, -1, 1 + inputs, TILE).swapaxes(1, 2).reshape(members, 1 + inputs, outputs)
        yield rows[:, 1:], rows[:, 0]


def _are_networks(dynamics: Dynamics) -> bool:
    return len(dynamics.sizes) > 1 and not (len(dynamics.leanings) or len(dynamics.factors))


def unit_rows(dynamics: Dynamics) -> Floats:
    """(members, rows, WIDTH): for each layer and each WIDTH of outputs, the biases and then a row an input.
    It is empty for a model of any other kind than networks."""
    if not _are_networks(dynamics):
        return dynamics.rows
    parts = [tiled(weight, bias, WIDTH).reshape(len(bias), -1, WIDTH) for weight, bias in layers(dynamics)]
    shape = len(dynamics.weights), sum(each.shape[1] for each in parts), WIDTH
    return np.concatenate(parts, axis=1, out=aligned(shape))


def quantised(dynamics: Dynamics) -> Dynamics:
    """The model with its layers in 16-bit integers too, if this processor multiplies those two at a time.

    `pairs` holds a gain for each input. Then, for each layer and each TILE of outputs, it holds the biases, the
    shifts (in the last layer, the scales), and a row for each two inputs.
    """
    is_coarse = _are_networks(dynamics)  # the other kinds' sums cancel too finely for integers
    if not (FAST_PAIRS and is_coarse and len(dynamics.sizes) > 2 and np.isfinite(dynamics.weights).all()):
        return dynamics
    (first, first_bias), *others = ((weight.astype(float), bias.astype(float)) for weight, bias in layers(dynamics))
    # With these gains, rounding the inputs disturbs a unit about as much as rounding the unit does.
    gains = np.sqrt(first.shape[1] * np.square(first).mean(axis=2)) + 1e-30
    first = np.pad(first / gains[..., None], ((0, 0), (0, first.shape[1] % 2), (0, 0)))
    parts = [(ONE * gains).astype(np.float32)]
    for index, (weight, bias) in enumerate([(first, first_bias), *others]):
        half: Any
        scale: Any = _finest_scale(weight, bias, least=-SWISH_DIP * ONE if index else -GREATEST)
        if index == len(others):
            rescale, half = (1 / (ONE * scale)).astype(np.float32), 0.0
        elif scale.min() < 1:  # a shift can only scale down
            return dynamics
        else:
            bits = np.log2(scale).astype(np.int32)
            scale, rescale, half = 2.0**bits, bits.view(np.float32), 2**bits // 2  # adding half makes a shift round
        whole, whole_bias = _rounded(weight * scale[:, None]), np.rint(bias * ONE * scale + half)
        pairs = np.stack([whole[:, 0::2], whole[:, 1::2]], axis=-1).view(np.float32)[..., 0]
        parts.append(tiled(np.hstack([rescale[:, None], pairs]), whole_bias.astype(np.int32).view(np.float32)))
    return dynamics._replace(pairs=np.hstack(parts))


def _rounded(weight: Array) -> Any:
    """To 16 bits, keeping each output's sum of weights. Most inputs are positive, so its error would add up."""
    rest = weight % 1
    raised = (-rest).argsort(axis=1).argsort(axis=1) < np.rint(rest.sum(axis=1, keepdims=True))
    return (np.floor(weight) + raised).astype(np.int16)


def _finest_scale(weight: Array, bias: Array, least: float) -> Array:
    """For each output, the greatest factor at which its weights fit 16 bits, and its sum fits 32 for any inputs
    from `least` to GREATEST, even after rounding."""
    up, down = weight.clip(min=0).sum(axis=1), -weight.clip(max=0).sum(axis=1)
    reach = GREATEST * np.maximum(up, down) - least * np.minimum(up, down) + ONE * np.abs(bias) + 1
    room = 2**31 - GREATEST * weight.shape[1]
    return np.minimum(room / reach, GREATEST / (np.abs(weight).max(axis=1) + 1e-30))
