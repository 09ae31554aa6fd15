"""Which robot server version a franky build speaks, and how to get another."""

import re
from contextlib import suppress
from importlib import metadata

TESTED_SERVER = 10
LAST_PANDA_SERVER = 5
WHEEL_INDEX = "https://timschneider42.github.io/franky/whl/by-robot-server-version"
# The first libfranka release that speaks each robot server version.
FIRST_LIBFRANKA = {
    3: (0, 5, 0),
    4: (0, 8, 0),
    5: (0, 9, 1),
    6: (0, 10, 0),
    7: (0, 13, 3),
    8: (0, 14, 1),
    9: (0, 15, 0),
    10: (0, 18, 0),
}


def build_server_version() -> int | None:
    """The robot server version that the installed wheel speaks. None for a build with no libfranka inside."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("franky-control") or ():
            if found := re.fullmatch(r"libfranka\b.*\.so\.(\d+)\.(\d+)\.(\d+)", file.name):
                release = tuple(map(int, found.groups()))
                return max((server for server, first in FIRST_LIBFRANKA.items() if first <= release), default=None)
    return None


def install_command(server: int) -> str:
    """The command that swaps in the franky build for a robot server version."""
    return f"pip install --force-reinstall --no-deps franky-control==2.0.0 --extra-index-url {WHEEL_INDEX}/{server}/"
