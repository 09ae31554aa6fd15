"""The search against its peers: side by side, on one thread each, with results checked to agree.

Three things differ by design. The cost kernel skips a link's spheres where a ball around them is clear of an
obstacle, so it is also timed among crowded boxes and with skipping off. Our samples share each particle's
aleatoric noise, while mbrl draws it for every sample. And with AVX-512 VNNI or AVX2 our search multiplies in
16-bit integers, which can pass the float32 peak, so it is also timed in float32.
"""

import multiprocessing
import os
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numba
import numpy as np
import torch

from benchmarks.figures import Figure, figure
from benchmarks.peer_mbrl import MbrlSearch
from benchmarks.peer_torch import MppiSearch, TorchCost
from benchmarks.speed_problems import BOXES, CROWDED, SCATTERED, full_problem, kinematic_problem
from benchmarks.workloads import (
    AGREEMENT,
    MEMBERS,
    ROUNDS,
    Budget,
    Reaching,
    Regulating,
    check_costs,
    check_rollouts,
    disagreement,
    medians,
    on_cpu,
    pets_ensemble,
    race,
    small_ensemble,
    squared_state,
)
from surehand.kernels.costs import TERMS, Problem, cost_terms
from surehand.kernels.lanes import WIDTH, load, store
from surehand.kernels.rollout import WHOLE
from surehand.messages import JOINTS
from surehand.planning.threads import Threads

# Additions, multiplications, comparisons and roots: of a link's frame, a centre, and a ball's or a sphere's test.
LINK_FLOPS, CENTRE_FLOPS, BALL_FLOPS, DEPTH_FLOPS = 68, 18, 33, 41
PEAK_LOOPS, PEAK_SUMS = 1_000_000, 6
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@numba.njit(nogil=True)
def _multiply_and_add(rows: np.ndarray) -> None:
    """Independent chains of fused multiply-adds, enough to hide their latency, that never leave the registers."""
    x = load(rows, (0, 0))
    a, b, c, d, e, f = x + 0, x + 1, x + 2, x + 3, x + 4, x + 5
    for _ in range(PEAK_LOOPS):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
    store(rows, (1, 0), a + b + c + d + e + f)


def _peak() -> float:
    """Float32 operations a millisecond."""
    rows = np.full((2, WIDTH), 0.5, np.float32)
    return 2 * PEAK_SUMS * WIDTH * PEAK_LOOPS / medians({"peak": lambda: _multiply_and_add(rows)}, ROUNDS)["peak"]


def _whole_search(name: str, work: Reaching, target: str | None, rounds: int) -> Iterator[Figure]:
    objective, peer = work.objective(), MppiSearch(work)
    batch = work.budget.first_batch(objective)
    ours, theirs = objective(batch), peer.costs(torch.from_numpy(batch))
    yield figure(f"{name}: disagreement", disagreement(ours, theirs), "", AGREEMENT)
    yield from race(name, work.budget.search(objective), "pytorch_mppi", peer, target, rounds)


def _cost_alone(name: str, work: Reaching, problem: Problem, target: str | None, rounds: int) -> list[Figure]:
    budget, compiled = work.budget, TorchCost(work.problem).compiled()
    actions = budget.first_batch(work.objective())
    states, terms = work.rollouts()(actions), np.empty((len(TERMS), budget.samples), np.float32)
    q = torch.from_numpy(states[0, :, :JOINTS]).transpose(0, 1).flatten(1).contiguous()

    def ours() -> None:
        for _ in range(budget.iterations):
            cost_terms(problem, states, actions, terms, WHOLE)

    @torch.inference_mode()
    def theirs() -> torch.Tensor:
        return [compiled(q) for _ in range(budget.iterations)][-1].view(budget.steps, -1).mean(0)

    ours()
    agreement = figure(f"{name}: disagreement", disagreement(terms.sum(0), theirs()), "", AGREEMENT)
    return [*race(name, ours, "torch.compile", theirs, target, rounds), agreement]


def _without_skipping(work: Reaching, peak: float, rounds: int) -> Iterator[Figure]:
    spheres, budget = work.problem.spheres, work.budget
    radii = spheres.radii.copy()
    radii[spheres.starts[:-1]] = np.inf
    problem = work.problem._replace(spheres=spheres._replace(radii=radii))
    yield from (figures := _cost_alone("cost, skipping off", work, problem, None, rounds))
    inside = len(radii[spheres.starts[1] :]) - JOINTS
    each = JOINTS * (LINK_FLOPS + CENTRE_FLOPS + BOXES * BALL_FLOPS) + inside * (CENTRE_FLOPS + BOXES * DEPTH_FLOPS)
    flops = each * budget.samples * budget.steps * budget.iterations
    yield figure("cost, skipping off: share of the peak", 100 * flops / figures[0].value / peak, "%")


def _ensemble(name: str, work: Regulating, peak: float, target: str | None, rounds: int) -> Iterator[Figure]:
    rollouts, exact, peer, budget = work.rollouts(), work.rollouts(exact=True), MbrlSearch(work), work.budget
    batch = budget.first_batch(on_cpu(rollouts))
    ours = torch.from_numpy(rollouts(batch)[:MEMBERS])
    yield from check_rollouts(name, ours, peer.states(torch.from_numpy(batch), rollouts.noise[:MEMBERS]))
    costs = on_cpu(rollouts)(batch), squared_state(torch.from_numpy(rollouts.states))
    yield figure(f"{name}: disagreement of the costs", disagreement(*costs), "", AGREEMENT)
    times = medians(
        {
            "ours": budget.search(on_cpu(rollouts)),
            "ours in float32": budget.search(on_cpu(exact)),
            "mbrl": peer,
            "rollout": lambda: rollouts(batch),
            "rollout in float32": lambda: exact(batch),
        },
        rounds,
    )
    yield from (figure(f"{name}: {each}", times[each], "ms") for each in ("ours", "ours in float32", "mbrl"))
    yield figure(f"{name}: speed-up", times["mbrl"] / times["ours"], "×", target)
    yield figure(f"{name}: speed-up in float32", times["mbrl"] / times["ours in float32"], "×")
    for each in ("rollout", "rollout in float32"):
        yield figure(
            f"{name}: {each}, share of the peak", 100 * work.flops / budget.iterations / times[each] / peak, "%"
        )


def _shipped_model(seed: int) -> Iterator[Figure]:
    work = full_problem(Budget(512, 20, 1), SCATTERED, seed)
    batch = work.budget.first_batch(work.objective())
    yield from check_costs("shipped model", *(work.objective(exact)(batch.copy()) for exact in (False, True)))


def _two_threads(seed: int, rounds: int) -> Iterator[Figure]:
    """The bare multiply-adds show how much of a second core the machine really has."""
    rows = [np.full((2, WIDTH), 0.5, np.float32) for _ in range(2)]
    arm, pets = full_problem(Budget(512, 20, 6), SCATTERED, seed), pets_ensemble(seed)
    small, pair = small_ensemble(seed), Threads(2, 2 * WIDTH)
    searches = {
        "multiply-adds": [
            lambda: [_multiply_and_add(each) for each in rows],
            lambda: pair.run(lambda part: _multiply_and_add(rows[part[0] // WIDTH])),
        ],
        "the arm's search": [arm.budget.search(arm.objective(threads=count)) for count in (1, 2)],
        "ensemble": [small.budget.search(on_cpu(small.rollouts(threads=count))) for count in (1, 2)],
        "PETS's budget": [pets.budget.search(on_cpu(pets.rollouts(threads=count))) for count in (1, 2)],
    }
    for name, (one, two) in searches.items():
        times, target = medians({"one": one, "two": two}, rounds), None if name == "multiply-adds" else ">= 1.7"
        yield figure(f"two threads, {name}: speed-up", times["one"] / times["two"], "×", target)


def _against_peers(seed: int, rounds: int) -> list[Figure]:
    """The three searches that have targets."""
    torch.set_num_threads(1)
    peak = _peak()
    return [
        figure("peak of fused multiply-adds", peak / 1e6, "GFLOP/s"),
        *_whole_search("search", kinematic_problem(Budget(512, 20, 6), SCATTERED, seed), ">= 100", rounds),
        *_ensemble("ensemble", small_ensemble(seed), peak, ">= 9", rounds),
        *_ensemble("PETS's budget", pets_ensemble(seed), peak, ">= 4", max(1, rounds // 3)),
    ]


def _with_avx2_only(seed: int, rounds: int) -> Iterator[Figure]:
    """In a process of its own, as each library chooses its instructions when it is imported."""
    with patch.dict(os.environ, AVX2_ONLY), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = pool.submit(_against_peers, seed, rounds).result()
    for each in figures:
        renamed = replace(each, name=f"AVX2, {each.name}")
        yield replace(renamed, target=None, met=None) if each.unit == "×" else renamed


def run(options: Namespace) -> Iterator[Figure]:
    rounds, seed = max(1, round(ROUNDS * options.share)), options.seed
    yield from (figures := _against_peers(seed, rounds))
    scattered, crowded = (kinematic_problem(Budget(512, 20, 6), each, seed) for each in (SCATTERED, CROWDED))
    yield from _whole_search("search, crowded boxes", crowded, None, rounds)
    yield from _cost_alone("cost", scattered, scattered.problem, ">= 2", rounds)
    yield from _cost_alone("cost, crowded boxes", crowded, crowded.problem, None, rounds)
    yield from _without_skipping(crowded, 1e6 * figures[0].value, rounds)
    yield from _shipped_model(seed)
    yield from _two_threads(seed, max(1, rounds // 2))
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        yield from _with_avx2_only(seed, max(1, rounds // 2))
