"""The CPU's cost terms, with a thread for each step of each sample."""

from typing import Any

from numba import cuda, float32

from surehand.cuda.threads import for_thread
from surehand.kernels import costs
from surehand.kernels.costs import TERM_COUNT, Problem
from surehand.kernels.lanes import Floats

_weighted_terms = for_thread(costs.weighted_terms)
_make_feasible = for_thread(costs.make_feasible)


@cuda.jit(fastmath=True)
def cost_shares(padded: Problem, obstacle_count: Any, states: Floats, actions: Floats, shares: Floats) -> None:
    """Fill (rows, samples) `shares`, which sum to each sample's cost. The grid is (samples, rows)."""
    sample, turn = cuda.grid(2)
    if sample >= shares.shape[1]:
        return
    row = len(shares) - 1 - turn  # the last rows take longest, so they start first
    problem = Problem(padded.spheres, padded.obstacles[: obstacle_count[0]], *padded[2:])
    totals = cuda.local.array((TERM_COUNT, 1), float32)
    _weighted_terms(problem, states, actions, sample, (row, row + 1), totals)
    share = float32(0)
    for term in range(TERM_COUNT):
        share += totals[term, 0]
    shares[row, sample] = share


@cuda.jit(fastmath=True)
def make_feasible(actions: Floats, ramp: Floats, speed_cap: Floats, largest_change: Floats) -> None:
    """A thread for each sample."""
    sample = cuda.grid(1)
    if sample < actions.shape[2]:
        _make_feasible(actions[:, :, sample : sample + 1], ramp, speed_cap, largest_change)
