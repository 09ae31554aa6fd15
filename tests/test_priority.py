import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from scheduling import may_take_priority

from surehand_ros.priority import NICENESS

needs_real_time = pytest.mark.skipif(not may_take_priority(), reason="real-time priority is not allowed")
GROUP = Path("/proc/self/autogroup")
PROGRAM = f"""
import os, surehand_ros.priority
surehand_ros.priority.give_way()
print(os.nice(0), open("{GROUP}").read().split()[-1])
"""


@pytest.mark.skipif(not (GROUP.exists() and GROUP.read_text()), reason="the kernel does not group by session")
@pytest.mark.parametrize("alone", [True, False])
def test_giving_way_lowers_a_session_only_if_it_is_the_process_s_own(alone):
    ours = int(GROUP.read_text().split()[-1])
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], start_new_session=alone, text=True)
    assert [*map(int, output.split())] == [min(os.nice(0) + NICENESS, 19), NICENESS if alone else ours]


def schedules(program):
    """What a program prints with `show()`: the calling thread's real-time priority, and whether it is nice."""
    prelude = """
import os, resource
from concurrent.futures import ThreadPoolExecutor
from surehand_ros.priority import Priority, Rank, workers
usual = os.nice(0)
show = lambda: print(os.sched_getparam(0).sched_priority, int(os.nice(0) > usual), flush=True)
"""
    output = subprocess.check_output([sys.executable, "-c", prelude + textwrap.dedent(program)], text=True)
    return [tuple(map(int, line.split())) for line in output.splitlines()]


@needs_real_time
def test_every_thread_takes_the_priority_but_workers_and_those_with_their_own():
    program = """
        plain, control, early = ThreadPoolExecutor(1), ThreadPoolExecutor(1), workers()
        control.submit(os.sched_setscheduler, 0, os.SCHED_FIFO, os.sched_param(50)).result()
        plain.submit(int).result(), early.submit(int).result()
        Priority(10).take(Rank.SAFETY)
        show()
        for pool in (plain, control, early, workers()):
            pool.submit(show).result()
    """
    assert schedules(program) == [(13, 0), (13, 0), (50, 0), (0, 1), (0, 1)]


@needs_real_time
@pytest.mark.parametrize(
    ("before", "lowest", "expected"),
    [
        ("pass", 10, [10, 12, 0]),
        ("pass", 0, [0, 0, 0]),
        ("os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(40))", 10, [40, 40, 40]),
        ("resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0)); os.getuid() or os.setuid(65534)", 10, [0, 0, 0]),
    ],
    ids=["allowed", "turned off", "chosen by the user", "not allowed"],
)
def test_a_priority_is_lowered_or_given_up_only_if_it_was_taken(before, lowest, expected):
    program = f"""
        {before}
        priority = Priority({lowest})
        priority.take(Rank.PLANNER)
        with priority.lowered(Rank.LATE_SEARCH):
            show()
        show()
        priority.give_up()
        show()
    """
    assert [priority for priority, _ in schedules(program)] == expected
