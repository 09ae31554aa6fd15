"""Lane arithmetic against numpy."""

import numba
import numpy as np
import pytest

from surehand.kernels.lanes import WIDTH, any_below, exp, larger, like, load, log, padded, sincos, smaller, sqrt, store

COUNT = 64 * WIDTH


@numba.njit(error_model="numpy")
def on_lanes(xs, ys):
    out = np.empty((10, len(xs)), np.float32)
    for at in range(0, len(xs), WIDTH):
        x, y = load(xs, (at,)), load(ys, (at,))
        sine, cosine = sincos(x)
        arithmetic, below = (2 - x) * y + -x / 3.0, like(x, any_below(x, y))
        for row, value in enumerate((arithmetic, sqrt(abs(x)), larger(x, y), smaller(x, y), exp(x), sine, cosine)):
            store(out, (row, at), value)
        store(out, (7, at), below)
        store(out, (8, at), 1.5)
        store(out, (9, at), log(x))
    return out


def evaluate(x, y=0.0):
    names = ("arithmetic", "root", "larger", "smaller", "exp", "sin", "cos", "any_below", "scalar", "log")
    return dict(zip(names, on_lanes(*(np.resize(np.float32(each), COUNT) for each in (x, y))), strict=True))


def test_arithmetic_mixes_lanes_and_scalars():
    x, y = np.random.default_rng(0).normal(size=(2, COUNT)).astype(np.float32)
    result = evaluate(x, y)
    np.testing.assert_allclose(result["arithmetic"], (2 - x) * y - x / 3, atol=2e-6)
    np.testing.assert_array_equal(result["root"], np.sqrt(np.abs(x)))
    np.testing.assert_array_equal(result["larger"], np.maximum(x, y))
    np.testing.assert_array_equal(result["smaller"], np.minimum(x, y))
    assert (result["scalar"] == 1.5).all()


def test_exp_is_accurate_and_saturates():
    x = np.linspace(-79, 79, COUNT, dtype=np.float32)
    np.testing.assert_allclose(evaluate(x)["exp"], np.exp(x.astype(float)), rtol=1e-5)
    small, large = evaluate([-1e6, 1e6])["exp"][:2]
    assert 0 <= small < 1e-30
    assert 1e30 < large < np.inf


def test_log_is_accurate():
    x = np.geomspace(1e-9, 1e9, COUNT, dtype=np.float32)
    np.testing.assert_allclose(evaluate(x)["log"], np.log(x.astype(float)), rtol=2e-6)


def test_sine_and_cosine_hold_over_every_joint_range():
    x = np.linspace(-2 * np.pi, 2 * np.pi, COUNT, dtype=np.float32)
    result = evaluate(x)
    np.testing.assert_allclose([result["sin"], result["cos"]], [np.sin(x), np.cos(x)], atol=1e-6)


@pytest.mark.parametrize("name", ["arithmetic", "root", "exp", "sin", "cos"])
def test_a_nan_stays_a_nan_in_its_own_lane(name):
    np.testing.assert_array_equal(np.isnan(evaluate([np.nan, 1.0])[name][:2]), [True, False])


def test_larger_and_smaller_return_the_second_operand_for_a_nan():
    result = evaluate([np.nan, 1.0], [2.0, np.nan])
    np.testing.assert_array_equal([result["larger"][:2], result["smaller"][:2]], [[2.0, np.nan]] * 2)


def test_any_below_sees_each_single_lane():
    x = np.ones((COUNT // WIDTH, WIDTH))
    x[:WIDTH] -= 2 * np.eye(WIDTH)
    np.testing.assert_array_equal(evaluate(x)["any_below"][::WIDTH], np.arange(len(x)) < WIDTH)


def test_padded_rounds_up_to_whole_lanes():
    assert [padded(count) for count in (0, 1, WIDTH, WIDTH + 1)] == [0, WIDTH, WIDTH, 2 * WIDTH]
