"""Runs one benchmark, or all that need no GPU, and prints their figures."""

import argparse
import importlib
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.figures import resumable

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

NAMES = ("reach", "speed", "realtime", "faults", "hardware", "clutter", "tracking", "learning", "uncertainty")
NAMES += ("explore", "push", "wide", "classics", "quality")
ONLY_WHEN_NAMED = ("gpu",)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=NAMES + ONLY_WHEN_NAMED)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--full", action="store_true", help="run the case counts that take over 20 minutes")
    parser.add_argument("--share", type=float, default=1.0, help="run only this share of the cases, for a quick look")
    parser.add_argument("--rate", type=int, choices=(50, 100), help="run reach or realtime at only this rate, Hz")
    parser.add_argument("--problems", type=Path, metavar="PATH", help="MotionBenchMaker's problems, for clutter")
    parser.add_argument("--panda-log", type=Path, metavar="FILE", help="a real Panda's CSV log, for learning")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="where uncertainty and quality draw their charts")
    options = parser.parse_args()
    figures = []
    for name in [options.name] if options.name else NAMES:
        with resumable(name, (options.seed, options.share, options.full, options.rate)):
            for figure in importlib.import_module(f"benchmarks.{name}").run(options):
                print(figure, flush=True)
                figures.append(figure)
    if options.json:
        options.json.write_text(json.dumps([asdict(figure) for figure in figures], indent=2) + "\n", encoding="utf-8")
    return int(any(figure.met is False for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
