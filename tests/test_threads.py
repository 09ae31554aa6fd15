import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surehand.kernels.lanes import WIDTH
from surehand.planning.threads import Threads, shrinking_parts


@given(st.integers(1, 600), st.integers(2, 64))
def test_the_parts_hold_each_group_of_lanes_once(groups, threads):
    parts = shrinking_parts(groups * WIDTH, threads)
    assert [sample for part in parts for sample in range(*part, WIDTH)] == list(range(0, groups * WIDTH, WIDTH))
    assert all(end % WIDTH == 0 for _, end in parts)


def test_a_thread_that_is_held_up_leaves_the_rest_to_the_other():
    parts, done, rest_is_done = shrinking_parts(16 * WIDTH, 2), [], threading.Event()

    def work(part):
        if part == parts[0]:
            assert rest_is_done.wait(30)
        done.append(part)
        if part == parts[-1]:
            rest_is_done.set()

    Threads(2, 16 * WIDTH).run(work)
    assert done == [*parts[1:], parts[0]]


def test_an_error_in_any_part_reaches_the_caller():
    both_began = threading.Barrier(2, timeout=30)

    def work(part):
        both_began.wait()
        if threading.current_thread() is not threading.main_thread():
            raise ValueError("in the helper")

    with pytest.raises(ValueError, match="in the helper"):
        Threads(2, 2 * WIDTH).run(work)
