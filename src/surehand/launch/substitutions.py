"""Parses the `$(name argument...)` substitutions in a launch file's attributes."""

import re
from dataclasses import dataclass

from surehand.errors import InputError

_TOKEN = re.compile(r"""\$\(|\s+|[^\s)$'"]+|.""")


@dataclass(frozen=True)
class Substitution:
    name: str
    arguments: tuple["str | Substitution", ...]


def parse(text: str) -> list[str | Substitution]:
    """Split an attribute into plain text and substitutions, whose arguments are words or substitutions."""
    levels: list[list[str | Substitution]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "$(":
            levels.append([])
        elif len(levels) == 1:
            levels[0].append(token)
        elif token == ")":
            name, *arguments = levels.pop() or [""]
            levels[-1].append(Substitution(str(name), tuple(arguments)))
        elif token in ("$", "'", '"'):
            raise InputError(f"unexpected {token} inside a substitution in {text!r}")
        elif not token.isspace():
            levels[-1].append(token)
    if len(levels) > 1:
        raise InputError(f"unclosed substitution in {text!r}")
    return levels[0]
