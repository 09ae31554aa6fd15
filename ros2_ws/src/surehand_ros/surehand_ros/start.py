"""Where each of the package's programs begins, before its imports."""

import sys
from importlib import import_module
from pathlib import Path

from surehand.runtime.collector import collect_rarely


def main() -> int:
    """Run the module of the program's name."""
    collect_rarely()
    return import_module(f"surehand_ros.{Path(sys.argv[0]).name}").main()
