"""The fused rollout against the torch ensemble and the actuator's ramp."""

from dataclasses import astuple

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from surehand.kernels.actuator import Actuator, ramped
from surehand.kernels.lanes import FAST_PAIRS, WIDTH, load, store
from surehand.kernels.networks import MAX_UNITS
from surehand.kernels.pairs import ONE, pair_swish
from surehand.kernels.rollout import rollout
from surehand.kernels.weights import quantised
from surehand.learning.train import Ensemble
from surehand.models.ensemble import FEW, WorldModel, pack
from surehand.models.store import load_model

MEMBERS, STEPS, SAMPLES = 3, 6, 2 * WIDTH
EACH_MEMBER = [[member, member + 1] for member in range(MEMBERS)]
ACTUATOR = Actuator(np.linspace(3.0, 9.0, 7), 0.02, 0.005)


def random_ensemble(sizes, members=MEMBERS):
    random = torch.Generator().manual_seed(0)
    ensemble = Ensemble(sizes, members, random).requires_grad_(False)
    for bias in ensemble.biases:
        bias.normal_(generator=random)
    return ensemble, ensemble.export(np.zeros(sizes[0]), np.eye(sizes[0]), np.ones(sizes[-1] // 2))


def inputs(state, action, particles, learned):
    random = np.random.default_rng(0)
    shapes = (state, SAMPLES), (STEPS, action, SAMPLES), (particles, STEPS, learned)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def roll(dynamics, start, actions, particles, noise):
    states = np.empty((len(particles), len(actions), len(start), SAMPLES), np.float32)
    variances = np.empty((*noise.shape, SAMPLES), np.float32)
    rollout(dynamics, start, actions, np.array(particles), noise, states, variances)
    return states, variances


def forward(ensemble, state, action):
    """The (members, learned, samples) mean and variance."""
    mean, log_variance = ensemble(torch.tensor(np.vstack([state, action]).T).float().expand(MEMBERS, -1, -1))
    return mean.mT.numpy(), log_variance.exp().mT.numpy()


@pytest.mark.parametrize("hidden", [(), (32,), (13, 50), (MAX_UNITS, 20, 9)])
@pytest.mark.parametrize("particles", [EACH_MEMBER, [[0, MEMBERS]]], ids=["posterior", "point"])
def test_networks_match_torch(hidden, particles):
    ensemble, networks = random_ensemble((5 + 2, *hidden, 2 * 3))
    start, actions, noise = inputs(5, 2, len(particles), 3)
    states, variances = roll(pack(networks, None), start, actions, particles, noise)
    for particle, (first, last) in enumerate(particles):
        state = start.copy()
        for step, action in enumerate(actions):
            mean, variance = forward(ensemble, state, action)
            state[:3] += (mean + np.sqrt(variance) * noise[particle, step, :, None])[first:last].mean(axis=0)
            np.testing.assert_allclose(states[particle, step], state, rtol=1e-4, atol=1e-4)
            if last == first + 1:
                np.testing.assert_allclose(variances[particle, step], variance[first], rtol=1e-4)


@pytest.mark.parametrize("scale", [0.0, 0.02, 1.0], ids=["at rest", "ramps that finish", "ramps that do not"])
def test_the_prior_is_the_ramp_seen_late(scale):
    start, actions, noise = inputs(21, 7, 1, 0)
    start[7:], actions = scale * start[7:], scale * actions
    states = roll(pack(None, ACTUATOR), start, actions, [[0, 0]], noise)[0][0]
    acceleration, period, lag = ACTUATOR
    for sample in range(SAMPLES):
        position, velocity, ramp = start[:, sample].astype(float).reshape(3, 7)
        for step, command in enumerate(np.ascontiguousarray(actions[..., sample], float)):
            distance, reached = ramped(ramp, command, acceleration, period - lag)
            position, velocity = position + lag * (velocity + ramp) / 2 + distance, reached
            ramp = ramped(ramp, command, acceleration, period)[1]
            np.testing.assert_allclose(states[step, :, sample], np.r_[position, velocity, ramp], atol=3e-6)


def test_the_residual_sees_the_ramp_that_the_prior_reaches():
    ensemble, networks = random_ensemble((28, 16, 28))
    start, actions, noise = inputs(21, 7, MEMBERS, 14)
    prior = roll(pack(None, ACTUATOR), start, actions, [[0, 0]], noise)[0][0, 0]
    states = roll(pack(networks, ACTUATOR), start, actions, EACH_MEMBER, 0 * noise)[0][:, 0]
    np.testing.assert_allclose(states[:, :14], prior[:14] + forward(ensemble, start, prior[14:])[0], atol=1e-4)
    np.testing.assert_array_equal(states[0, 14:], prior[14:])


@pytest.mark.parametrize("hidden", [(), (32, 32), (13, 50), (MAX_UNITS, MAX_UNITS, 9)])
@pytest.mark.parametrize("scale", [1.0, 1000.0])
def test_integer_layers_stay_close_to_float32(hidden, scale):
    dynamics = pack(random_ensemble((5 + 2, *hidden, 2 * 5))[1], None)
    start, actions, noise = inputs(5, 2, MEMBERS, 5)
    exact, quick = (
        roll(each, scale * start, actions, EACH_MEMBER, noise)[0] for each in (dynamics, quantised(dynamics))
    )
    assert np.abs(quick - exact).max() < 5e-4 * np.abs(exact).max()


def test_integer_sums_do_not_overflow_when_every_product_is_greatest():
    networks = random_ensemble((7, MAX_UNITS, 10))[1]
    (first, first_bias), (last, _) = networks.layers
    first[:], first_bias[:], last[:] = 0.0, 5.0, -0.01
    dynamics, (start, actions, noise) = pack(networks, None), inputs(5, 2, MEMBERS, 5)
    exact, quick = (roll(each, start, actions, EACH_MEMBER, noise)[0] for each in (dynamics, quantised(dynamics)))
    np.testing.assert_allclose(quick, exact, rtol=2e-3)


@pytest.mark.parametrize("arithmetic", [lambda dynamics: dynamics, quantised], ids=["float32", "integers"])
def test_a_nan_spoils_only_its_own_sample(arithmetic):
    start, actions, noise = inputs(21, 7, MEMBERS, 14)
    actions[0, 3, 5] = np.nan
    states = roll(arithmetic(pack(random_ensemble((28, 16, 28))[1], ACTUATOR)), start, actions, EACH_MEMBER, noise)[0]
    assert np.flatnonzero(np.isnan(states[:, :, :14]).all(axis=(0, 1, 2))).tolist() == [5]


def test_a_layer_too_wide_for_the_kernel_is_refused():
    with pytest.raises(ValueError, match="limit"):
        pack(random_ensemble((7, MAX_UNITS + 1, 6))[1], None)


def test_predictions_made_together_are_those_made_alone(arm):
    model, random = load_model(arm), np.random.default_rng(0)
    states, actions = random.normal(0, 0.1, (WIDTH + 3, 4, 7)), random.normal(0, 0.1, (WIDTH + 3, 5, 7))
    for together, *alone in zip(model.predict_each(states, actions), states, actions, strict=True):
        np.testing.assert_array_equal(astuple(together), astuple(model.predict(*alone)))


@pytest.mark.parametrize("hidden", [(), (13, 50), (MAX_UNITS, 20, 9)])
@pytest.mark.parametrize("members", [1, 3, WIDTH - 1])
def test_a_few_predictions_are_those_of_a_batch_whatever_the_networks_shape(hidden, members):
    model = WorldModel(random_ensemble((28, *hidden, 28), members)[1], ACTUATOR, "")
    states, actions = (np.random.default_rng(0).normal(size=(FEW + 1, rows, 7)) for rows in (4, STEPS))
    actions[1, 2, 3] = np.nan
    few, batch = (model.predict_each(states[:count], actions[:count]) for count in (FEW, FEW + 1))
    np.testing.assert_array_equal(list(map(astuple, few)), list(map(astuple, batch[:FEW])))
    assert [np.isnan(each.mean).any() for each in few] == [index == 1 for index in range(FEW)]


def test_a_prediction_holds_the_moments_of_the_members_rollouts():
    networks = random_ensemble((28, 16, 28))[1]
    start, actions, noise = inputs(21, 7, MEMBERS, 14)
    rolled = roll(pack(networks, ACTUATOR), start, actions, EACH_MEMBER, 0 * noise)
    positions, variances = (each[:, :, :7, 0].astype(float) for each in rolled)
    prediction = WorldModel(networks, ACTUATOR, "").predict(start[:, 0], actions[..., 0])
    expected = positions.mean(axis=0), variances.mean(axis=0).cumsum(axis=0), positions.var(axis=0)
    np.testing.assert_allclose(astuple(prediction)[1:], expected)


@pytest.mark.skipif(not FAST_PAIRS, reason="no quick 16-bit products")
@pytest.mark.parametrize(("inputs_at", "units_at"), [(1, 1), (100, 1), (1, 100), (100, 100)])
def test_integers_give_way_to_float32_only_for_units_beyond_their_range(inputs_at, units_at):
    """The first layer takes the offset of the inputs off again, as that of a whitened model does."""
    networks = random_ensemble((7, 16, 16, 10))[1]
    (first, first_bias), (_, bias), _ = networks.layers
    first_bias -= inputs_at * first[:, :5].sum(axis=1)
    bias[:, 3] = units_at
    dynamics, (start, actions, noise) = pack(networks, None), inputs(5, 2, MEMBERS, 5)
    exact, quick = (
        roll(each, start + np.float32(inputs_at), actions[:1], EACH_MEMBER, noise[:, :1].copy())[0]
        for each in (dynamics, quantised(dynamics))
    )
    np.testing.assert_allclose(quick, exact, atol=2e-3)
    assert np.array_equal(quick, exact) == (units_at > 16)


@pytest.mark.skipif(not FAST_PAIRS, reason="no quick 16-bit products")
def test_integer_swish_holds_for_every_input():
    @numba.njit
    def in_place(pairs):
        for at in range(0, len(pairs), WIDTH):
            store(pairs, (at,), pair_swish(load(pairs, (at,))))

    whole = np.arange(-(2**15), 2**15).astype(np.int16)
    x = whole / ONE
    in_place(whole.view(np.float32))
    np.testing.assert_allclose(whole / ONE, x / (1 + np.exp(-x)), atol=6e-4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(*[st.integers(-8, 8).map(lambda power: 10.0**power)] * 4)
def test_integers_stay_close_at_any_scale_of_weights_and_inputs(first, hidden, bias, state):
    networks = random_ensemble((7, 16, 24, 10))[1]
    for (weight, biases), factor in zip(networks.layers, (first, hidden, 1.0), strict=True):
        weight *= factor
        biases *= bias
    dynamics, (start, actions, noise) = pack(networks, None), inputs(5, 2, MEMBERS, 5)
    start *= np.float32(state)
    exact, quick = (
        roll(each, start, actions[:1], EACH_MEMBER, 0 * noise)[0] for each in (dynamics, quantised(dynamics))
    )
    # A unit is rounded to a fixed step, which the weights after it magnify.
    np.testing.assert_allclose(quick, exact, rtol=1e-4, atol=1e-3 * max(hidden, 1))
