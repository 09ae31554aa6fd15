"""Swish networks on (units, WIDTH) activations, in float32 or in pairs of 16-bit integers."""

from typing import Any

import numpy as np

from surehand.kernels.compile import inline, scratch
from surehand.kernels.lanes import AVX512, FAST_PAIRS, WIDTH, Floats, Real, exp, like, load, smaller, store
from surehand.kernels.pairs import (
    GREATEST,
    ONE,
    add_pair_products,
    any_saturated,
    from_integer,
    pair,
    pair_swish,
    pair_top,
    pair_top_size,
    rounded,
    shifted,
)

WIDEST_TILE = 8  # limits count with this one, so that every processor takes the same models
TILE = WIDEST_TILE if AVX512 else 4  # outputs whose sums stay in registers
MAX_UNITS = 256


@inline
def _at(weights: Floats, at: int) -> float:
    return weights[np.uint64(at)]  # unsigned, or numba tests for an index from the end


@inline
def _four(x: Real, w: Floats, at: int) -> tuple[Real, ...]:
    return like(x, _at(w, at)), like(x, _at(w, at + 1)), like(x, _at(w, at + 2)), like(x, _at(w, at + 3))


def _tile_of(add: Any) -> Any:
    @inline
    def added(sums: tuple[Real, ...], x: Real, w: Floats, at: int) -> tuple[Real, ...]:
        a, b, c, d = _four(x, w, at)
        return add(sums[0], x, a), add(sums[1], x, b), add(sums[2], x, c), add(sums[3], x, d)

    @inline
    def tile(w: Floats, biases: int, rows: int, inputs: Floats, count: int) -> tuple[Real, ...]:
        """TILE sums over the inputs. `biases` and `rows` say where each starts among the weights."""
        x = load(inputs, (0, 0))
        first, last = _four(x, w, biases), _four(x, w, biases + TILE - 4)
        for row in range(count):
            x, at = load(inputs, (row, 0)), rows + TILE * row
            first, last = added(first, x, w, at), added(last, x, w, at + TILE - 4)
        return (first + last)[:TILE]  # in a tile of four the two are the same, and the compiler drops one

    return tile


@inline
def _add_product(total: Real, x: Real, weight: Real) -> Real:
    return total + x * weight


_tile, _tile_in_pairs = _tile_of(_add_product), _tile_of(add_pair_products)


@inline
def dense(weights: Floats, at: int, inputs: Floats, count: int, outputs: Floats, units: int) -> int:
    """One layer. Returns where the next one's weights start."""
    for unit in range(0, units, TILE):
        sums = _tile(weights, at, at + TILE, inputs, count)
        for i in range(TILE):
            store(outputs, (unit + i, 0), sums[i])
        at += TILE * (1 + count)
    return at


@inline
def _swish(x: Real) -> Real:
    return x / (1.0 + exp(-x))


@inline
def network(sizes: Any, weights: Floats, inputs: Floats, outputs: Floats, spare: Floats) -> None:
    front, back = (spare, outputs) if len(sizes) % 2 else (outputs, spare)
    at = dense(weights, 0, inputs, sizes[0], front, sizes[1])
    for layer in range(2, len(sizes)):
        for unit in range(sizes[layer - 1]):
            store(front, (unit, 0), _swish(load(front, (unit, 0))))
        at = dense(weights, at, front, sizes[layer - 1], back, sizes[layer])
        front, back = back, front


@inline
def network_by_lane(sizes: Any, rows: Floats, first: int, count: int, inputs: Floats, outputs: Floats) -> None:
    """As `network`, to the bit, for only `count` lanes, whose members take turns from `first` on.

    The vectors run across the units, as in `weights.unit_rows`, so the work falls with the count.
    """
    front, back = scratch((WIDTH, MAX_UNITS), np.float32), scratch((WIDTH, MAX_UNITS), np.float32)
    for unit in range(sizes[0]):
        for lane in range(count):
            front[lane, unit] = inputs[unit, lane]
    at = 0
    for layer in range(1, len(sizes)):
        for unit in range(0, sizes[layer], WIDTH):
            for lane in range(count):
                member = (first + lane) % len(rows)
                total = load(rows, (member, at, 0))
                for row in range(sizes[layer - 1]):
                    total = _add_product(total, load(rows, (member, at + 1 + row, 0)), front[lane, row])
                store(back, (lane, unit), _swish(total) if layer < len(sizes) - 1 else total)
            at += 1 + sizes[layer - 1]
        front, back = back, front
    for unit in range(sizes[-1]):
        store(outputs, (unit, 0), 0.0)
        for lane in range(count):
            outputs[unit, lane] = front[lane, unit]


@inline
def _inputs_fit(gains: Floats, inputs: Floats, count: int, paired: Floats) -> bool:
    """Pair the inputs, each times its gain, and say whether none saturated."""
    top = like(load(inputs, (0, 0)), 0.0)
    for row in range(0, count, 2):
        other = min(row + 1, count - 1)
        low, high = load(inputs, (row, 0)) * _at(gains, row), load(inputs, (other, 0)) * _at(gains, other)
        both = pair(rounded(low), rounded(high))
        store(paired, (row // 2, 0), both)
        top = pair_top_size(top, both)
    return not any_saturated(top)


@inline
def _activate(outputs: Floats, unit: int, low: Real, high: Real, top: Real) -> Real:
    """Store the swish of two units, and raise `top` to them. Far below zero swish is flat, and may saturate."""
    both = pair(low, high)
    store(outputs, (unit >> 1, 0), pair_swish(both))
    return pair_top(top, both)


@inline
def _hidden_from_floats(weights: Floats, inputs: Floats, count: int, outputs: Floats, units: int, top: Real) -> Real:
    for unit in range(0, units, TILE):
        at = unit * (1 + count)
        sums = _tile(weights, at, at + TILE, inputs, count)
        for i in range(0, TILE, 2):
            low, high = smaller(sums[i] * ONE, GREATEST), smaller(sums[i + 1] * ONE, GREATEST)  # a NaN saturates
            top = _activate(outputs, unit + i, rounded(low), rounded(high), top)
    return top


@inline
def _hidden(pairs: Floats, at: int, inputs: Floats, rows: int, outputs: Floats, units: int, top: Real) -> Real:
    for unit in range(0, units, TILE):
        sums = _tile_in_pairs(pairs, at, at + 2 * TILE, inputs, rows)
        for i in range(0, TILE, 2):
            low, high = shifted(sums[i], _at(pairs, at + TILE + i)), shifted(sums[i + 1], _at(pairs, at + TILE + i + 1))
            top = _activate(outputs, unit + i, low, high, top)
        at += TILE * (2 + rows)
    return top


@inline
def _in_pairs(sizes: Any, weights: Floats, pairs: Floats, inputs: Floats, outputs: Floats, spare: Floats) -> bool:
    """As `network`, on `weights.quantised`'s pairs. Returns False, with no outputs, if a unit of any sample is too
    great for 16 bits or is a NaN. Inputs that are too great only put the first layer in float32."""
    front, back = (outputs, spare) if len(sizes) % 2 else (spare, outputs)
    at, top = sizes[0], like(load(inputs, (0, 0)), 0.0)
    fit = _inputs_fit(pairs, inputs, sizes[0], front)
    for layer in range(1, len(sizes) - 1):
        rows, units = (sizes[layer - 1] + 1) // 2, sizes[layer]
        if fit or layer > 1:
            top = _hidden(pairs, at, front, rows, back, units, top)
        else:
            top = _hidden_from_floats(weights, inputs, sizes[0], back, units, top)
        if any_saturated(top):
            return False
        at, front, back = at + units * (2 + rows), back, front
    rows = sizes[-2] // 2
    for unit in range(0, sizes[-1], TILE):
        sums = _tile_in_pairs(pairs, at, at + 2 * TILE, front, rows)
        for i in range(TILE):
            store(outputs, (unit + i, 0), from_integer(sums[i]) * _at(pairs, at + TILE + i))
        at += TILE * (2 + rows)
    return True


@inline
def _declined(sizes: Any, weights: Floats, pairs: Floats, inputs: Floats, outputs: Floats, spare: Floats) -> bool:
    return False


network_in_pairs = _in_pairs if FAST_PAIRS else _declined
