"""Where the shipped files and the user's cache are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# The folder that holds config/, launch/ and sim/: inside the package in a wheel, the root in a checkout.
SHARE = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parents[1]
IN_CHECKOUT = (SHARE / "pyproject.toml").is_file()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "surehand"
