import os
import subprocess
import sys
from pathlib import Path

import pytest

from surehand_ros.priority import NICENESS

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
