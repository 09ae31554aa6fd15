"""Reads a CSV log with trace.csv's columns, also as a spreadsheet saves it."""

import csv
import math
from pathlib import Path

import numpy as np

from surehand.errors import InputError
from surehand.learning.logs import Log
from surehand.runtime.trace import JOINT_COLUMNS, TARGET_COLUMNS

COLUMNS = ["t", *JOINT_COLUMNS]
NO_VALUE = ("", "na", "n/a", "#n/a", "null")


def read_csv(path: Path) -> Log:
    """Columns are found by name. A row with a missing value is a gap."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    first, delimiter, names = _header(lines)
    columns = COLUMNS + TARGET_COLUMNS * all(name in names for name in TARGET_COLUMNS)
    places = [names.index(name) for name in columns]
    rows: list[list[float]] = []
    for number, cells in enumerate(csv.reader(lines[first + 1 :], delimiter=delimiter), first + 2):
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(f"line {number} has {len(cells)} cells under {len(names)} names")
        if len(cells) <= max(places) or _names(cells) == names:
            continue
        row = [_number(cells[place], number, name) for place, name in zip(places, columns, strict=True)]
        if not all(map(math.isfinite, row)) or (rows and row == rows[-1]):
            continue
        if rows and row[0] <= rows[-1][0]:
            raise InputError(
                f"line {number}: t goes from {rows[-1][0]:g} to {row[0]:g}, and must rise; "
                "keep all its digits, sort by it, and give each run a file of its own"
            )
        rows.append(row)
    time, position, velocity, command, target = np.split(np.reshape(rows, (-1, len(columns))), [1, 8, 15, 22], axis=1)
    return Log(
        time[:, 0],
        position,
        velocity,
        time[:, 0],
        np.ascontiguousarray(command),
        target - position if target.size else None,
    )


def _names(cells: list[str]) -> list[str]:
    return [cell.strip(' "#\xa0').lower() for cell in cells]


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's index, its delimiter and its names. Titles may stand above it."""
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = _names(line.split(delimiter))
            if len(set(names) & set(COLUMNS)) > 1:
                if missing := [name for name in COLUMNS if name not in names]:
                    raise InputError(f"line {index + 1}: the header lacks {', '.join(missing)}")
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise InputError(f"line {index + 1}: the header has {', '.join(twice)} twice")
                return index, delimiter, names
    raise InputError("no line names the columns t, q1…q7, dq1…dq7 and u1…u7; expected a bag, or CSV in UTF-8")


def _number(cell: str, line: int, column: str) -> float:
    text = cell.strip().lower().replace(",", ".").replace("−", "-")
    try:
        return math.nan if text in NO_VALUE else float(text)
    except ValueError:
        raise InputError(f"line {line}: {column} is {cell!r:.40}, not a plain number") from None
