"""How a process of ours uses the garbage collector."""

import atexit
import gc
import sys

USUAL_THRESHOLD = gc.get_threshold()[0]
RARE_THRESHOLD = 200_000  # new objects between collections


def collect_rarely() -> None:
    """Call it before the imports: they make no garbage, and looking for some takes a third of their time."""
    gc.set_threshold(RARE_THRESHOLD)
    atexit.register(_leave_uncollected)


def _leave_uncollected() -> None:
    if "triton" not in sys.modules:  # torch's optimisers import it, and it prints what is left as leaks
        gc.freeze()


def collect_briefly() -> None:
    """Call it before the first tick: a collection of all that start-up made would take several."""
    gc.freeze()
    gc.set_threshold(USUAL_THRESHOLD)
