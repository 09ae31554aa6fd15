"""What the pages of the manual show."""

import re
import shlex
from pathlib import Path

from surehand.paths import SHARE

DOCS = SHARE / "docs"
LOOSE = ["--alpha", "0.2"]  # needs little data


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), flags=re.DOTALL)


def commands(page):
    """The arguments of each `surehand` command on a page."""
    lines = [shlex.split(line, comments=True) for block in blocks(page, "bash") for line in block.splitlines()]
    return [words[1:] for words in lines if words and Path(words[0]).name == "surehand"]


def shown(page, *beginning):
    """The first command on a page of the manual that begins so."""
    return next(words for words in commands(DOCS / page) if words[: len(beginning)] == list(beginning))
