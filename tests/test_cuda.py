"""The search on a GPU against the CPU's. The arm here is made up, so that the tests need no robot description."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from surehand.errors import InputError
from surehand.kernels import shapes
from surehand.kernels.actuator import Actuator
from surehand.kernels.compile import scratch
from surehand.kernels.costs import FURTHER_ROWS, TERMS, Problem
from surehand.kernels.spheres import Spheres
from surehand.models.ensemble import Networks, pack
from surehand.planning.arrays import on_host
from surehand.planning.device import Device
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import Optimizer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")

STEPS, SAMPLES = 12, 96
ACTUATOR = Actuator(np.linspace(3.0, 9.0, 7), 0.02, 0.005)
POSTERIOR, POINT = [[0, 1], [1, 2], [2, 3]], [[0, 3]]
MODELS = [
    ((), ACTUATOR, 21, [[0, 0]]),
    ((28, 32, 32, 28), ACTUATOR, 21, POSTERIOR),
    ((28, 32, 32, 28), ACTUATOR, 21, POINT),
    ((12, 6), None, 5, POSTERIOR),
    ((12, 13, 100, 50, 6), None, 5, POINT),
]


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def poses(random, count):
    return np.float32(np.dstack([Rotation.random(count, random).as_matrix(), 0.15 * normal(random, count, 3)]))


def rollouts(sizes, actuator=ACTUATOR, state=21, particles=POSTERIOR):
    random = np.random.default_rng(0)
    layers = [(0.3 * normal(random, 3, a, b) / a**0.5, 0.02 * normal(random, 3, b)) for a, b in pairwise(sizes)]
    networks = Networks(layers, np.outer([1e-6, 1e-3], np.ones(sizes[-1] // 2))) if sizes else None
    return Rollouts(pack(networks, actuator), np.array(particles), state, STEPS, SAMPLES, exact=True)


def restart(rollouts, random):
    rollouts.start[:], rollouts.noise[:] = normal(random, len(rollouts.start), 1), normal(random, *rollouts.noise.shape)


def objective(rollouts, seed, obstacles, spheres_a_link=3, terms=TERMS):
    random, count = np.random.default_rng(seed), 8 * spheres_a_link
    restart(rollouts, random)
    radii = np.float32(np.where(np.arange(count) % spheres_a_link, 0.1, 0.5))
    centres = np.float32(random.uniform(-0.1, 0.1, (count, 3)))
    extents = np.c_[random.uniform(0.05, 0.2, (obstacles, 3)), np.arange(obstacles) % shapes.HULL]
    problem = Problem(
        spheres=Spheres(poses(random, 8), centres, spheres_a_link * np.arange(9), radii, 2 * radii),
        obstacles=np.float32(np.hstack([poses(random, 8)[:obstacles], extents[:, None]])),
        bounds=np.float32(np.outer([-1, 1], np.ones(7))),
        acceleration=np.float32(ACTUATOR.acceleration),
        period=ACTUATOR.period,
        ramp=rollouts.start[14:, 0].copy(),
        reference=normal(random, STEPS, 7),
        poses=poses(random, STEPS),
        weights=np.float32(np.isin(TERMS, terms) * random.uniform(1, 2, len(TERMS))),
    )
    return Objective(rollouts, problem, random.uniform(1, 2, 7), random.uniform(0.1, 0.2, 7))


def test_asking_for_cuda_without_a_gpu_is_an_input_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"device: .* no CUDA GPU"):
        Device("cuda")


def simulated(problem, limits, states, actions):
    """The feasible actions and their costs, by the GPU's kernels, on a grid that overshoots."""
    from numba import cuda

    jit = cuda.jit
    cuda.jit = lambda *function, forceinline=False, **options: jit(*function, **options)  # the simulator lacks that
    from surehand.cuda.threads import FOR_ONE_LANE

    FOR_ONE_LANE[scratch] = lambda shape, dtype: np.full(shape, np.nan if dtype is np.float32 else 99, dtype)
    from surehand.cuda.costs import cost_shares, make_feasible

    _, steps, _, samples = states.shape
    shares = np.zeros((steps + FURTHER_ROWS, samples), np.float32)
    make_feasible[samples + 1, 1](actions, problem.ramp, *limits)
    padded = problem._replace(obstacles=np.vstack([problem.obstacles] * 2))
    cost_shares[(samples + 1, len(shares)), 1](padded, np.array([len(problem.obstacles)]), states, actions, shares)
    return actions, shares.sum(axis=0)


def test_the_cost_kernels_match_the_cpu_in_numbas_simulator(monkeypatch):
    on_cpu, actions = objective(rollouts((28, 32, 28)), 0, 7), normal(np.random.default_rng(0), STEPS, 7, SAMPLES)
    raw, terms = actions[..., :2].copy(), on_cpu.terms(actions)[:, :2]
    assert terms.any(axis=1).all()
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")  # numba reads it on import, hence another process
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        feasible, costs = pool.submit(
            simulated, on_cpu.problem, on_cpu.limits, on_cpu.rollouts.states[..., :2], raw
        ).result()
    np.testing.assert_allclose(feasible, actions[..., :2], atol=1e-5)
    np.testing.assert_allclose(costs, terms.sum(axis=0), rtol=2e-5)


def rolled_both_ways(model, device):
    from surehand.planning.cuda_objective import mirrored

    random, on_cpu = np.random.default_rng(1), rollouts(*model)
    restart(on_cpu, random)
    actions, mirror = normal(random, STEPS, 7, SAMPLES), mirrored(on_cpu, 7, device)
    return mirror(torch.tensor(actions, device=device)).cpu().numpy(), on_cpu(actions)


def test_rollouts_match_the_cpu_in_tritons_interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # read as the kernels are defined, hence another process
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for interpreted, expected in pool.map(rolled_both_ways, MODELS, ["cpu"] * len(MODELS)):
            np.testing.assert_allclose(interpreted, expected, atol=5e-5)


@needs_gpu
@pytest.mark.parametrize("model", MODELS)
def test_rollouts_match_the_cpu(model):
    np.testing.assert_allclose(*rolled_both_ways(model, "cuda"), atol=5e-5)


@needs_gpu
def test_each_term_matches_the_cpu_as_the_problem_changes():
    device, shared = Device("cuda"), rollouts((28, 32, 32, 28))
    cases = [(7, 3, [term]) for term in TERMS] + [(0, 2, TERMS), (8, 8, TERMS)]
    for seed, case in enumerate(cases):
        on_cpu, batch = objective(shared, seed, *case), normal(np.random.default_rng(seed), STEPS, 7, SAMPLES)
        on_gpu = device.put(batch)
        costs, expected = device.cost(on_cpu)(on_gpu), on_cpu(batch)
        assert expected.any()
        np.testing.assert_allclose(costs.cpu(), expected, rtol=2e-4, atol=2e-5)
        np.testing.assert_allclose(on_gpu.cpu(), batch, atol=1e-5)
        np.testing.assert_allclose(device.states(shared, on_gpu).cpu(), device.states(shared, batch), atol=5e-5)


@needs_gpu
def test_a_nan_spoils_only_its_own_sample():
    batch = torch.zeros(STEPS, 7, SAMPLES, device="cuda")
    batch[2, 3, 5] = torch.nan
    costs = Device("cuda").cost(objective(rollouts((28, 32, 32, 28)), 0, 4))(batch)
    assert costs.isnan().nonzero().tolist() == [[5]]


@needs_gpu
@pytest.mark.parametrize("method", ["cem", "mppi", "random"])
def test_a_search_never_waits_for_the_host_and_its_cost_is_the_cpus(method):
    on_cpu, rest, left = objective(rollouts((28, 32, 32, 28)), 0, 4), torch.zeros(STEPS, 7, device="cuda"), [2, 1, 0]
    on_cpu.problem.ramp[:] *= 0.2  # within the cap, so that a feasible plan is left as it is when it is scored again
    on_gpu = Device("cuda").cost(on_cpu)

    def cost(batch):
        costs = on_gpu(batch)
        torch.cuda.set_sync_debug_mode("error" if left.pop(0) else "default")
        return costs

    try:
        result = Optimizer(method, STEPS, SAMPLES, 3, device="cuda").minimise(cost, rest, rest + 1, rest[..., None])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result.cost <= result.seed_costs[0]  # random shooting may find nothing better
    assert result.cost == pytest.approx(on_cpu(on_host(result.best)[..., None].repeat(SAMPLES, -1))[0], rel=1e-4)
