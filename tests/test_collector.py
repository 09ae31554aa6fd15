import subprocess
import sys

PROGRAM = """
from surehand.runtime.collector import collect_rarely
collect_rarely()
import triton
"""


def test_a_program_that_has_loaded_triton_ends_in_silence():
    assert subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr == ""
