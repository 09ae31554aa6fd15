"""Conformal bounds, their online adaptation, and the training that comes before them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surehand.errors import InputError
from surehand.learning.calibrate import scores
from surehand.learning.collect import collect
from surehand.learning.episodes import moving_windows, stop_windows
from surehand.learning.pretrain import pretrain
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.models.store import load_model
from surehand.robot.arm import Arm
from surehand.safety.adaptation import MAX_MULTIPLIER, Adaptation
from surehand.safety.calibration import load_calibration
from surehand.safety.conformal import calibrated_bound, conformal_quantile, coverage
from surehand.settings import READY, Settings


@given(st.integers(1, 400), st.sampled_from([0.01, 0.05, 0.1]))
def test_the_conformal_quantile_has_the_textbook_rank(count, alpha):
    rank = -(-(count + 1) * (100 - round(100 * alpha)) // 100)
    values = np.random.default_rng(count).permutation(count) + 1.0
    assert conformal_quantile(values, alpha) == (rank if rank <= count else math.inf)


def test_the_bound_covers_fresh_episodes_even_when_windows_move_together():
    random = np.random.default_rng(0)

    def episodes(count):
        return [random.lognormal(random.normal(0, 0.5), 0.2, 10) for _ in range(count)]

    fresh = np.concatenate(episodes(5000))
    covered = [(fresh <= calibrated_bound(episodes(40), 0.1)).mean() >= 0.9 for _ in range(20)]
    assert sum(covered) >= 17


def test_one_episode_or_too_few_windows_give_no_bound():
    assert calibrated_bound([np.ones(1000)], 0.1) == calibrated_bound([np.ones(20)] * 4, 0.01) == math.inf


def test_coverage_is_less_sure_when_the_misses_share_an_episode():
    spread, bunched = [np.r_[2.0, np.zeros(19)]] * 20, [np.full(20, 2.0), *[np.zeros(20)] * 19]
    assert coverage(spread, 1.0) == (0.95, 0.95)
    assert coverage(bunched, 1.0)[1] < 0.9


@given(st.integers(0, 1000), st.floats(0.3, 40))
def test_adaptation_keeps_the_miss_rate_under_alpha_whatever_the_shift(seed, shift):
    adaptation = Adaptation(0.01, 25)
    for excess in shift * np.random.default_rng(seed).lognormal(0, 0.4, 4000):
        adaptation.update(excess, moving=True)
        assert 1 <= adaptation.multiplier <= MAX_MULTIPLIER
    assert adaptation.misses <= 0.01 * adaptation.windows
    assert not adaptation.exhausted


def test_standing_still_earns_no_credit_and_a_crawl_does():
    adaptation = Adaptation(0.01, 25)
    adaptation.update(100.0, moving=True)
    slowed = adaptation.speed_share
    for _ in range(1000):
        adaptation.update(0.0, moving=False)
    assert adaptation.speed_share == slowed < 0.25
    adaptation.update(0.0, moving=True)
    assert adaptation.speed_share > slowed


def test_a_shipped_calibration_covers_fresh_windows_and_stops(arm):
    model, calibration = load_model(arm), load_calibration(arm.settings)
    episodes = list(collect(arm.settings, model, calibration, 4, seed=12345))
    for windows in (moving_windows, stop_windows):
        values = np.concatenate([scores(arm, model, windows(arm, episode)) for episode in episodes])
        assert len(values) >= 10
        assert np.sum(values > calibration.bound) <= 1
        assert values.max() > 0.3 * calibration.bound


def test_pretraining_learns_what_the_prior_gets_wrong(tmp_path):
    settings = Settings(model=str(tmp_path / "model"), sim={"delay": 0.004})
    pretrain(settings, tmp_path / "model", episodes=(5, 2), steps=600)
    arm = Arm(settings)
    model, calibration = load_model(arm), load_calibration(settings)
    assert "too few windows" in calibration.flaw(settings)
    shipped = Settings()
    (episode,) = collect(settings, load_model(Arm(shipped)), load_calibration(shipped), 1, seed=99)

    def error(model):
        windows = moving_windows(arm, episode)
        return np.std([each.positions - model.predict(state_blocks(each.start), each.actions).mean for each in windows])

    assert error(model) < 0.6 * error(WorldModel(None, arm.actuator, "prior"))
    usual, strange = (np.array([READY, np.zeros(7), np.full(7, ramp)]) for ramp in (0.0, 1.5))
    near, far = (model.predict(state, np.zeros((1, 7))) for state in (usual, strange))
    assert far.epistemic.sum() > 100 * near.epistemic.sum()
    with pytest.raises(InputError, match="never overwritten"):
        pretrain(settings, tmp_path / "model")
