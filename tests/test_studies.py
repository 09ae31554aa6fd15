import numpy as np
import pytest

from surehand.studies.gates import CLEARANCES, judged
from surehand.studies.intervals import interval
from surehand.studies.plane import CONDITIONS, RADIUS, Plane


def test_a_share_gets_wilsons_interval_and_a_mean_a_bootstrap():
    assert interval([True] * 20) == pytest.approx([1, 0.839, 1], abs=1e-3)
    mean, low, high = interval(np.random.default_rng(0).normal(size=400).tolist())
    assert low < mean < high and high - low == pytest.approx(2 * 1.96 / 20, rel=0.1)


def test_gates_are_judged_by_both_kinds_of_mistake():
    errors = CLEARANCES[5:15]
    assert judged(errors, errors).tolist() == [1, 0, 0]
    assert judged(errors, errors * 0).tolist() == [0, 1, 0]
    assert judged(errors, errors + 1).tolist() == [1, 0, 1]


def test_the_point_estimate_plans_through_the_disc_that_the_data_avoids():
    plane = Plane(100)
    assert np.linalg.norm(plane.seen, axis=1).min() > RADIUS
    crossing = plane.cross(CONDITIONS["point estimate, no bog"])
    assert crossing.entered and crossing.arrived
