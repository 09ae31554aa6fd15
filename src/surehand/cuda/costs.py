"""The CPU's cost terms, with a thread for each state of each rollout."""

from typing import Any

from numba import cuda, float32

from surehand.cuda.threads import for_thread
from surehand.kernels import costs
from surehand.kernels.costs import TERM_COUNT, Problem
from surehand.kernels.rollout import Floats

_add_step_terms = for_thread(costs.add_step_terms)
_add_particle_terms = for_thread(costs.add_particle_terms)
_add_plan_terms = for_thread(costs.add_plan_terms)
_make_feasible = for_thread(costs.make_feasible)


@cuda.jit(fastmath=True)
def cost_shares(padded: Problem, obstacle_count: Any, states: Floats, actions: Floats, shares: Floats) -> None:
    """Fill (particles, 2 + steps, samples) `shares`, which sum to each sample's cost. The grid is their shape.

    The two extra rows hold each particle's terms and the whole plan's. They take longest, so they start first.
    """
    sample, particle, row = cuda.grid(3)
    if sample >= shares.shape[2]:
        return
    problem = Problem(padded.spheres, padded.obstacles[: obstacle_count[0]], *padded[2:])
    totals = cuda.local.array((TERM_COUNT, 1), float32)
    for term in range(TERM_COUNT):
        totals[term, 0] = 0
    if row >= 2:
        _add_step_terms(problem, states, particle, row - 2, sample, totals)
    elif row == 1:
        _add_particle_terms(problem, states, particle, sample, totals)
    elif particle == 0:
        _add_plan_terms(problem, states, actions, sample, totals)
    share = float32(0)
    for term in range(TERM_COUNT):
        share += totals[term, 0] * problem.weights[term]
    shares[particle, row, sample] = share


@cuda.jit(fastmath=True)
def make_feasible(actions: Floats, ramp: Floats, speed_cap: Floats, largest_change: Floats) -> None:
    """A thread for each sample."""
    sample = cuda.grid(1)
    if sample < actions.shape[2]:
        _make_feasible(actions[:, :, sample : sample + 1], ramp, speed_cap, largest_change)
