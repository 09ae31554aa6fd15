import numpy as np
import pytest
import torch

from surehand.learning.gaussian_process import Process, fit_process
from surehand.models.moments import Gaussian, Sines, match_moments, propagate_moments, through_sines, through_update
from surehand.models.process import Posterior, condition, leanings, pack_posterior
from surehand.planning.objective import Rollouts

NO_LINE = np.zeros((3, 2)), np.zeros(2)


def change(inputs):
    """Of a state of two numbers, under an action of one."""
    return 0.2 * np.column_stack([np.sin(2 * inputs[:, 1]) + inputs[:, 2], np.cos(inputs[:, 0]) * inputs[:, 2]])


@pytest.fixture(scope="module", params=[60, 400], ids=["exact", "sparse"])
def posterior(request):
    random = np.random.default_rng(0)
    inputs = random.uniform(-1, 1, (request.param, 3))
    line = np.array([[0, 0], [0.1, 0], [0.2, 0.1]]), np.array([0.01, 0])
    return fit_process(inputs, change(inputs) + 0.005 * random.normal(size=(len(inputs), 2)), line, 0, 50)


def draw(posterior, inputs, random):
    mean, epistemic = posterior.predict(inputs)
    return mean + np.sqrt(epistemic + posterior.noise) * random.normal(size=mean.shape)


def test_it_fits_the_data_and_doubts_what_lies_beyond(posterior):
    inputs = np.random.default_rng(1).uniform(-0.9, 0.9, (200, 3))
    mean, near = posterior.predict(inputs)
    assert np.sqrt(np.mean((mean - change(inputs)) ** 2)) < 0.01
    assert posterior.predict(inputs + 5)[1].min() > 20 * near.mean()


def test_conditioning_on_the_data_itself_is_gpytorchs_exact_posterior():
    random = np.random.default_rng(0)
    x, y, probes = random.normal(size=(30, 3)), random.normal(size=(30, 1)), random.normal(size=(9, 3))
    process = Process(torch.tensor(x), torch.tensor(y[:, 0]), None).eval()
    theirs, length = process(torch.tensor(probes)), process.scaled.base_kernel.lengthscale[0, 0].item()
    weights, root, _ = condition(x / length, y, x / length, process.likelihood.noise.item())
    zero, one = np.zeros(1), np.ones(1)
    ours = Posterior(np.zeros(3), np.eye(3) / length, x / length, weights, root, np.zeros((3, 1)), zero, one, one)
    assert np.allclose(np.hstack(ours.predict(probes)).T, [theirs.mean.detach(), theirs.variance.detach()], atol=1e-3)


@pytest.mark.parametrize("repeats", [5, 40])
def test_repeated_noiseless_rows_and_a_constant_input_do_no_harm(repeats):
    inputs = np.repeat(np.random.default_rng(0).uniform(-1, 1, (20, 3)) * [0, 1, 1], repeats, axis=0)
    mean, epistemic = fit_process(inputs, change(inputs), NO_LINE, 0, 50).predict(inputs)
    assert np.abs(mean - change(inputs)).max() < 0.01 and (epistemic >= 0).all()


def test_matched_moments_are_those_of_monte_carlo(posterior):
    random, mean, factor = np.random.default_rng(0), np.array([0.3, 0.8, -0.2]), np.array([[4, 2, 0], [0, 6, 3]]) / 10
    inputs = mean + random.normal(size=(100_000, 2)) @ factor
    outputs = draw(posterior, inputs, random)
    sampled = np.cov(inputs.T, outputs.T)
    output, covariance, cross = (each[0] for each in match_moments(posterior, mean[None], (factor.T @ factor)[None]))
    assert np.allclose(output, outputs.mean(axis=0), atol=2e-3)
    assert np.allclose(covariance, sampled[3:, 3:], rtol=0.02, atol=1e-4)
    assert np.allclose(cross, sampled[:3, 3:], atol=1e-3)


def test_the_moments_of_sines_put_in_place_are_those_of_monte_carlo():
    random, mean = np.random.default_rng(0), np.array([0.3, 2.0, -1.0])
    factor, sines = random.normal(0, 0.4, (3, 3)), Sines(*map(random.standard_normal, [(3, 4), 4, (4, 2), 2]))
    draws, given = mean + random.normal(size=(200_000, 3)) @ factor, Gaussian(mean, factor.T @ factor)
    draws[:, 1:] = np.sin(draws @ sines.rates + sines.phases) @ sines.mix + sines.offset
    joint, _ = through_update(given, through_sines(sines, given), slice(1, 3))
    assert np.allclose(joint.mean, draws.mean(axis=0), atol=0.01)
    assert np.allclose(joint.covariance, np.cov(draws.T), atol=0.02)


def test_moments_over_a_horizon_stay_near_monte_carlo(posterior):
    random, actions = np.random.default_rng(0), np.full((6, 1, 1), 0.6)
    states = np.zeros((10_000, 2))
    for action in actions:
        states += draw(posterior, np.c_[states, np.full(len(states), action.item())], random)
    means, covariances = propagate_moments(posterior, np.zeros(2), actions)
    assert np.allclose(means[-1, 0], states.mean(axis=0), atol=0.003)
    assert np.allclose(np.diag(covariances[-1, 0]), states.var(axis=0), rtol=0.15)


def test_the_kernels_particles_lean_by_the_posteriors_deviation(posterior):
    rollouts = Rollouts(pack_posterior(posterior, None), np.array([[each, each + 1] for each in range(5)]), 2, 4, 32)
    actions = np.random.default_rng(0).uniform(-2, 2, (4, 1, 32)).astype(np.float32)
    rollouts.noise[:] = 0.5
    for particle, leaning in zip(rollouts(actions), leanings(5, 2), strict=True):
        states = np.zeros((32, 2))
        for action in actions:
            mean, epistemic = posterior.predict(np.hstack([states, action.T]))
            states += mean + leaning * np.sqrt(epistemic) + 0.5 * np.sqrt(posterior.noise)
        assert np.allclose(particle[-1].T, states, atol=1e-3)
