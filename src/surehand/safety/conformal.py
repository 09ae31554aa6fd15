"""Step 2 of the gate: split-conformal bounds from scores that are grouped by episode."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from surehand.errors import InputError
from surehand.messages import Array

RESAMPLES = 1000
CONFIDENCE = 0.95


def conformal_quantile(scores: Array, alpha: float) -> float:
    """The score of rank ⌈(n + 1)(1 − α)⌉, or infinity if there are too few."""
    rank = math.ceil((len(scores) + 1) * (1 - alpha) - 1e-9)
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank <= len(scores) else math.inf


def resampled(episodes: Sequence[Array]) -> Iterator[Array]:
    """Whole episodes, drawn with replacement: windows of one episode are not independent."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield np.concatenate([episodes[index] for index in random.integers(len(episodes), size=len(episodes))])


def calibrated_bound(episodes: Sequence[Array], alpha: float) -> float:
    """The upper confidence limit of the conformal quantile, from each episode's scores on disjoint windows."""
    episodes = [scores for scores in episodes if len(scores)]
    if len(episodes) < 2:
        return math.inf
    bounds = [conformal_quantile(scores, alpha) for scores in resampled(episodes)]
    return float(np.quantile(bounds, CONFIDENCE, method="higher"))


def coverage(episodes: Sequence[Array], bound: float) -> tuple[float, float]:
    """The share of scores within a bound, and its lower confidence limit."""
    episodes = [(scores <= bound).astype(float) for scores in episodes if len(scores)]
    shares = [covered.mean() for covered in resampled(episodes)]
    return float(np.concatenate(episodes).mean()), float(np.quantile(shares, 1 - CONFIDENCE))


def check_alpha(alpha: float) -> None:
    if not 0.001 <= alpha <= 0.5:
        raise InputError(f"--alpha: {alpha} is not between 0.001 and 0.5")
