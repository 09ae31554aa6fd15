"""Means over seeds, with 95% intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from surehand.messages import Array

RESAMPLES = 2000


def interval(values: Sequence[Any]) -> Array:
    """The mean of one value or array a seed, then its lower and upper limit: Wilson's for truth values."""
    array = np.array(values)
    if array.dtype == bool:
        return np.array([array.mean(), *binomtest(int(array.sum()), len(array)).proportion_ci(method="wilson")])
    means = array[np.random.default_rng(0).integers(len(array), size=(RESAMPLES, len(array)))].mean(axis=1)
    return np.array([array.mean(axis=0), *np.quantile(means, [0.025, 0.975], axis=0)])
