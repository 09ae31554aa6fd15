"""The search on a CUDA GPU: against mbrl on the same card, and checked against the CPU's float32 results."""

from argparse import Namespace
from collections.abc import Iterator

import torch

from benchmarks.figures import Figure, figure
from benchmarks.peer_mbrl import MbrlSearch
from benchmarks.workloads import (
    ACTIONS,
    ROUNDS,
    Budget,
    Reaching,
    check_costs,
    check_rollouts,
    medians,
    on_cpu,
    pets_ensemble,
    race,
    squared_state,
)
from surehand.planning.device import Device

ARM_BUDGET = Budget(4096, 30, 3)


def arm(name: str, work: Reaching, target: str | None) -> Iterator[Figure]:
    """The time includes copying the problem to the GPU, and the best plan back."""
    objective, device = work.objective(exact=True), Device("cuda")
    batch, search = work.budget.first_batch(objective), work.budget.search(device.cost(objective), "cuda")
    yield from check_costs(name, device.cost(objective)(device.put(batch)), objective(batch))
    times = medians({name: lambda: (device.cost(objective), search().best.cpu())}, ROUNDS)
    yield figure(f"{name}: time", times[name], "ms", target)


def pets(seed: int) -> Iterator[Figure]:
    from surehand.planning.cuda_objective import mirrored

    name, work = "PETS's budget", pets_ensemble(seed)
    exact, peer = work.rollouts(exact=True), MbrlSearch(work, "cuda")
    batch, rollouts = work.budget.first_batch(on_cpu(exact)), mirrored(exact, ACTIONS)
    yield from check_rollouts(name, rollouts(torch.tensor(batch, device="cuda")), torch.from_numpy(exact(batch)))
    search = work.budget.search(lambda batch: squared_state(rollouts(batch)), "cuda")
    torch.set_float32_matmul_precision("high")  # mbrl may use the tensor cores too
    ours, *others = race(name, lambda: search().best.cpu(), "mbrl", peer, ">= 5", ROUNDS)
    torch.set_float32_matmul_precision("highest")
    yield from (figure(ours.name, ours.value, ours.unit, "<= 20"), *others)


def run(options: Namespace) -> Iterator[Figure]:
    from benchmarks.speed_problems import CROWDED, SCATTERED, full_problem

    yield from arm("arm", full_problem(ARM_BUDGET, SCATTERED, options.seed), "<= 3")
    yield from arm("arm, crowded boxes", full_problem(ARM_BUDGET, CROWDED, options.seed), None)
    yield from pets(options.seed)
