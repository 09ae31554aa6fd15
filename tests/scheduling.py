import os
import subprocess


def may_take_priority():
    """A niced program takes none."""
    return os.nice(0) <= 0 and subprocess.run(["chrt", "50", "true"], capture_output=True, check=False).returncode == 0
