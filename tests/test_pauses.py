"""What could hold up a tick."""

import gc

import numba

from benchmarks.realtime import tick_allocation
from surehand.runtime.pauses import Pauses
from surehand.settings import Settings


def test_collections_and_compilations_are_seen_only_while_watched():
    pauses, kernel = Pauses(), numba.njit(lambda: 1)
    gc.collect(0)
    assert pauses.longest_collection == 0
    with pauses.watched():
        kernel()
        compilations = pauses.compilations
        kernel()
        gc.collect(0)
    assert pauses.compilations == compilations > 0 and pauses.longest_collection > 0


def test_a_tick_at_100_hz_allocates_little_more_than_one_rollout():
    assert tick_allocation(Settings(rate=100)) < 2e6  # a forecast's buffers take 1.2 MB with the widest vectors
