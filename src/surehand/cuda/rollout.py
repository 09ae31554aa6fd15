"""The fused rollout in Triton, which reaches the tensor cores. It mirrors `kernels.rollout`.

A program rolls a block of one particle's samples over the whole horizon, in (samples, columns) tiles.
"""
# mypy: allow-untyped-defs
# Triton reads annotations as types of its own.

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from surehand.kernels.lanes import Floats
from surehand.kernels.rollout import Dynamics
from surehand.kernels.weights import layers
from surehand.messages import JOINTS

_JOINTS = tl.constexpr(JOINTS)
_CHUNK = tl.constexpr(32)  # inputs whose weights are in shared memory at once
# Three products of float32's halves, which keep nearly all of its precision.
_PRECISION = tl.constexpr("tf32x3")
STAGES = 2
NARROW, WIDE = (32, 4), (128, 8)  # samples and warps in a block, for layers up to 64 units and beyond


@triton.jit
def _dense(x, weights, biases, work, used: tl.constexpr, outputs: tl.constexpr):
    """One layer of (outputs, inputs) weights. Only the first `used` inputs count."""
    block: tl.constexpr = x.shape[0]
    inputs: tl.constexpr = x.shape[1]
    units, rows = tl.arange(0, outputs)[None, :], tl.arange(0, block)[:, None] * inputs
    total = tl.zeros((block, outputs), tl.float32) + tl.load(biases + units)
    if inputs <= _CHUNK:
        weight = tl.load(weights + units * inputs + tl.arange(0, inputs)[:, None])
        total = tl.dot(x, weight, total, input_precision=_PRECISION)
    else:  # a tile cannot be sliced, so it goes through memory
        tl.store(work + rows + tl.arange(0, inputs)[None, :], x)
        tl.debug_barrier()
        for first in range(0, used, _CHUNK):
            chunk = first + tl.arange(0, _CHUNK)
            weight = tl.load(weights + units * inputs + chunk[:, None])
            total = tl.dot(tl.load(work + rows + chunk[None, :]), weight, total, input_precision=_PRECISION)
        tl.debug_barrier()
    return total


@triton.jit
def _network(x, weights, biases, work, depth: tl.constexpr, used: tl.constexpr, units: tl.constexpr):
    """The mean and the unbounded log variance of each column."""
    block: tl.constexpr = x.shape[0]
    columns: tl.constexpr = x.shape[1]
    stride: tl.constexpr = max(units, 2 * columns)
    if depth == 1:
        outputs = _dense(x, weights, biases, work, columns, 2 * columns)
    else:
        hidden = _dense(x, weights, biases, work, columns, units)
        for layer in range(1, depth - 1):
            at = layer * stride
            hidden = _dense(hidden * tl.sigmoid(hidden), weights + at * stride, biases + at, work, used, units)
        last: tl.constexpr = (depth - 1) * stride
        outputs = _dense(hidden * tl.sigmoid(hidden), weights + last * stride, biases + last, work, used, 2 * columns)
    return tl.split(tl.reshape(outputs, (block, columns, 2)))


@triton.jit
def _ramp_share(duration, elapsed):
    return (tl.minimum(duration, elapsed) + 1e-12) / (duration + 1e-12)


@triton.jit
def _arm_prior(position, velocity, ramp, command, acceleration, period, lag, part):
    """The next position, velocity or ramp, by each column's `part`."""
    change, rest = command - ramp, period - lag
    duration = tl.max(tl.abs(change) / acceleration, axis=1, keep_dims=True)
    arm_share = _ramp_share(duration, rest)
    integral = arm_share * (rest - 0.5 * tl.minimum(duration, rest))
    travel = (velocity + ramp) * (0.5 * lag) + ramp * rest + change * integral
    return tl.where(
        part == 0, position + travel, ramp + change * tl.where(part == 1, arm_share, _ramp_share(duration, period))
    )


@triton.jit
def _rollout(
    weights, biases, variance_range, acceleration, period, lag, start, actions, members, noise, states, work, steps,
    samples: tl.constexpr, size: tl.constexpr, action_size: tl.constexpr, learned: tl.constexpr, arm: tl.constexpr,
    depth: tl.constexpr, used: tl.constexpr, units: tl.constexpr, columns: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    particle, column = tl.program_id(1).to(tl.int64), tl.arange(0, columns)[None, :]
    sample = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    live, stride = sample < samples, max(units, 2 * columns)
    in_state, in_action = live & (column < size), live & (column >= size) & (column < size + action_size)
    first, last = tl.load(members + 2 * particle), tl.load(members + 2 * particle + 1)
    states += particle * steps * size * samples + sample
    work += (particle * tl.num_programs(0) + tl.program_id(0)) * block * max(units, columns)
    tl.store(states + column * samples, tl.load(start + column, column < size), in_state)
    for step in range(steps):
        tl.debug_barrier()  # other threads wrote the state
        before, action = states + max(step - 1, 0) * size * samples, actions + step * action_size * samples + sample
        state = tl.load(before + column * samples, in_state, 0.0)
        if arm:
            joint = column % _JOINTS
            velocity = tl.load(before + (_JOINTS + joint) * samples, live, 0.0)
            ramp = tl.load(before + (2 * _JOINTS + joint) * samples, live, 0.0)
            command, limit = tl.load(action + joint * samples, live, 0.0), tl.load(acceleration + joint)
            moved = _arm_prior(state, velocity, ramp, command, limit, period, lag, column // _JOINTS)
            inputs, state = tl.where(in_action, moved, state), moved
        else:
            inputs = state + tl.load(action + (column - size) * samples, in_action, 0.0)
        if depth > 0:
            least = tl.load(variance_range + column, column < learned, 0.0)
            least_precision = tl.load(variance_range + learned + column, column < learned, 1.0)
            draw = tl.load(noise + (particle * steps + step) * learned + column, column < learned, 0.0)
            for member in range(first, last):
                at = member * depth * stride
                mean, raw = _network(inputs, weights + at * stride, biases + at, work, depth, used, units)
                state += (mean + tl.sqrt(least + 1 / (tl.exp(-raw) + least_precision)) * draw) / (last - first)
        tl.debug_barrier()  # the first step overwrites the start
        tl.store(states + (step * size + column) * samples, state, in_state)


def _tile_size(count: int) -> int:
    return max(16, triton.next_power_of_2(int(count)))


def _padded_layers(dynamics: Dynamics, columns: int, units: int) -> tuple[Floats, Floats]:
    """Weights and biases, with one stride for all layers. The last one's outputs alternate mean and variance."""
    depth, stride, learned = len(dynamics.sizes) - 1, max(units, 2 * columns), dynamics.variance_range.shape[1]
    weights = np.zeros((len(dynamics.weights), depth, stride * stride), np.float32)
    biases = np.zeros((*weights.shape[:2], stride), np.float32)
    for index, (weight, bias) in enumerate(layers(dynamics)):
        order = np.arange(2 * learned).reshape(2, -1).T.ravel() if index == depth - 1 else np.arange(bias.shape[1])
        padding = (0, 0), (0, 0), (0, (units if index else columns) - weight.shape[1])
        rows = np.pad(weight.swapaxes(1, 2)[:, order], padding).reshape(len(weight), -1)
        weights[:, index, : rows.shape[1]], biases[:, index, : len(order)] = rows, bias[:, order]
    return weights, biases


class CudaRollouts:
    """Rolls batches of one shape out from one state, in buffers that it keeps. Fill `start` and `noise` first."""

    def __init__(
        self, dynamics: Dynamics, particles: Floats, shape: tuple[int, ...], action_size: int, device: str = "cuda"
    ) -> None:
        """`shape` is that of the trajectory tensor: (particles, steps, state, samples). Triton interprets on "cpu"."""
        _, steps, size, samples = shape
        learned, used = dynamics.variance_range.shape[1], int(max(dynamics.sizes[1:-1], default=0))
        columns, units = _tile_size(size + action_size), _tile_size(used)
        arrays = *_padded_layers(dynamics, columns, units), dynamics.variance_range, dynamics.acceleration
        self._model = *(torch.tensor(each, device=device) for each in arrays), dynamics.period, dynamics.lag
        self._members = torch.tensor(particles, dtype=torch.int32, device=device)
        self.start = torch.zeros(size, device=device)
        self.noise = torch.zeros(len(particles), steps, learned, device=device)
        self.states = torch.zeros(shape, device=device)
        block, self._warps = WIDE if units > 64 else NARROW
        self._grid = triton.cdiv(samples, block), len(particles)
        self._work = torch.zeros(*self._grid, block, max(units, columns), device=device)
        arm, depth = len(dynamics.acceleration) > 0, len(dynamics.sizes) - 1
        self._sizes = steps, samples, size, action_size, learned, arm, depth, used, units, columns, block

    def __call__(self, actions: Tensor) -> Tensor:
        """The trajectory tensor for contiguous (steps, action, samples) actions. The next call overwrites it."""
        buffers = self.start, actions, self._members, self.noise, self.states, self._work
        _rollout[self._grid](*self._model, *buffers, *self._sizes, num_warps=self._warps, num_stages=STAGES)
        return self.states
