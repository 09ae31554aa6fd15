"""The sampling optimisers, on costs with a known minimum."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats

from surehand.planning import optimizers
from surehand.planning.optimizers import Optimizer, coloured_basis

STEPS = 10
REST = torch.zeros(STEPS, 2)
TARGET = torch.tensor([0.8, -0.5]).expand(STEPS, 2)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_method = pytest.mark.parametrize("method", ["cem", "mppi", "random"])


def distance(batch):
    return (batch - TARGET[..., None]).square().mean((0, 1)).sqrt()


@pytest.fixture(params=["cpu", "cpu:0"], ids=["in NumPy", "in torch, as on a GPU"])
def minimise(request):
    """Takes and gives tensors, whichever arrays the optimiser works on."""
    native = np.asarray if request.param == "cpu" else torch.as_tensor

    def minimise(method, cost=distance, iterations=5, seed=0, seeds=REST[..., None], samples=256, basis=None, **given):
        optimizer = Optimizer(method, STEPS, samples, iterations, seed, request.param, basis)
        mean, spread = native(given.pop("mean", REST)), native(given.pop("spread", REST + 0.5))
        result = optimizer.minimise(
            lambda batch: native(cost(torch.as_tensor(batch))), mean, spread, native(seeds), **given
        )
        arrays = {name: torch.as_tensor(getattr(result, name)) for name in ("best", "seed_costs")}
        return replace(result, **arrays)

    return minimise


def recording(batches):
    return lambda batch: batches.append(batch.clone()) or distance(batch)


@pytest.mark.parametrize(("method", "within"), [("cem", 0.05), ("mppi", 0.08), ("random", 0.2)])
def test_finds_a_known_minimum(minimise, method, within):
    result = minimise(method, iterations=20)
    assert result.cost < within
    assert result.cost == pytest.approx(float(distance(result.best[..., None])))


@every_method
@pytest.mark.parametrize("spoilt", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("limit", [0.5, 0.0, -0.3], ids=["some", "half", "most"])
def test_a_non_finite_cost_ranks_last(minimise, method, spoilt, limit):
    def cost(batch):
        assert batch.isfinite().all()
        return distance(batch).where(batch[0, 0] < limit, spoilt)

    result = minimise(method, cost)
    assert math.isfinite(result.cost)
    assert result.best[0, 0] < limit


@every_method
def test_says_so_when_no_cost_is_finite(minimise, method):
    result = minimise(method, lambda batch: distance(batch) * math.nan)
    assert result.cost == math.inf
    assert result.best.isfinite().all()


@every_method
def test_seeds_are_tried_and_the_best_is_never_lost(minimise, method):
    needle = torch.full((STEPS, 2), 40.0)

    def cost(batch):
        return distance(batch).where((batch != needle[..., None]).any(1).any(0), -1.0)

    result = minimise(method, cost, seeds=torch.stack([TARGET, needle], dim=-1))
    assert torch.equal(result.best, needle)
    assert result.seed_costs.tolist() == [0.0, -1.0]


@every_method
@pytest.mark.parametrize(("deadline", "iterations"), [(-1.0, 1), (3.5, 3), (math.inf, 5)])
def test_returns_the_best_so_far_before_a_deadline(minimise, method, deadline, iterations, monkeypatch):
    monkeypatch.setattr(optimizers, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    batches = []
    result = minimise(method, recording(batches), deadline=deadline)
    assert result.iterations == len(batches) == iterations
    assert result.cost == pytest.approx(min(float(distance(batch).min()) for batch in batches))


@every_method
def test_a_seed_repeats(minimise, method):
    first, again, other = (minimise(method, seed=seed).best for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@every_method
def test_returns_a_sequence_as_the_cost_made_it_feasible(minimise, method):
    assert minimise(method, lambda batch: distance(batch.clamp_(-0.1, 0.1))).best.abs().max() <= 0.1


def test_samples_have_the_asked_spread_and_are_smooth(minimise):
    batches = []
    minimise("random", recording(batches), iterations=20)
    samples = torch.cat([batch[..., 2:] for batch in batches], dim=-1)
    assert samples.mean(-1).abs().max() < 0.03
    assert (samples.std(-1) - 0.5).abs().max() < 0.03
    assert torch.corrcoef(samples[0])[0, 1].abs() < 0.05
    basis = torch.tensor(coloured_basis(STEPS))
    assert (basis[1:] * basis[:-1]).sum(1).min() > 0.8


@pytest.mark.parametrize(("promise", "iterations"), [(1e9, 1), (1e-9, 5)])
def test_goes_on_only_if_the_first_iteration_shows_promise(minimise, promise, iterations):
    result = minimise("cem", promise=promise)
    assert result.iterations == iterations


@pytest.mark.parametrize("samples", [4096, 5001])
def test_white_noise_is_normal_and_independent(minimise, samples):
    drawn, mean = [], torch.arange(15.0).view(5, 3)

    def cost(batch):
        return drawn.append(batch.clone()) or torch.zeros(samples)

    minimise("random", cost, 4, seeds=-mean[..., None], samples=samples, basis=np.eye(5), mean=mean, spread=mean + 1)
    batches = torch.stack(drawn)
    assert batches.shape == (4, 5, 3, samples)
    assert torch.equal(batches[0, ..., :2], torch.stack([mean, -mean], dim=-1))
    white = ((batches[..., 2:] - mean[..., None]) / (mean[..., None] + 1)).flatten(0, 2)
    assert stats.kstest(white.flatten(), "norm").pvalue > 0.001
    for values in (white, white.abs()):
        rows = torch.cat([values[:, 1:], values[:, :-1]])
        assert (torch.corrcoef(rows) - torch.eye(len(rows))).abs().max() < 5 / samples**0.5


def test_a_mean_of_another_length_is_refused():
    with pytest.raises(ValueError, match="steps"):
        Optimizer("cem", STEPS - 1, 32, 1).minimise(distance, *map(np.asarray, (REST, REST, REST[..., None])))
