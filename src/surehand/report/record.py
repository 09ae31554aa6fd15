"""What a report is made from, and how it is read from the folder of a `surehand run`."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from surehand.errors import InputError
from surehand.messages import Array
from surehand.runtime.trace import JOINT_COLUMNS, Row
from surehand.schema import Schema, read_yaml

MAX_SUMMARY_BYTES = 2**20  # a task may have 1,000 goals, each with the cause of its failure
NEEDED_COLUMNS = ["t", *JOINT_COLUMNS, "verdict", "reason"]


class GoalResult(Schema):
    reached: bool
    error_code: str
    error_msg: str
    duration_s: float
    error: dict[str, float]


class Summary(Schema):
    """The part of summary.json that a report shows."""

    version: Literal[1]
    goals: tuple[GoalResult, ...]
    model: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Record:
    source: Path
    rows: list[Row]  # as in trace.csv
    settings: dict[str, Any]
    models: list[str]  # content hashes
    goals: tuple[GoalResult, ...] = ()

    def column(self, name: str) -> Array:
        """A value for each tick, NaN where there is no finite one."""
        values = np.full(len(self.rows), np.nan)
        for index, row in enumerate(self.rows):
            try:
                values[index] = np.nan if row.get(name) in ("", None) else float(row[name])
            except ValueError:
                raise InputError(f"{self.source}: row {index + 2}: {name} is {row[name]!r:.40}, not a number") from None
        return np.where(np.isfinite(values), values, np.nan)

    def bound_in_force(self) -> Array:
        """What each tick's score was held against: a miss widens the bound of its own tick."""
        bound = self.column("bound")
        return np.r_[bound[:1], bound[:-1]]


def read_folder(folder: Path) -> Record:
    path, trace = folder / "summary.json", folder / "trace.csv"
    if not path.is_file():
        inside = sorted(
            str(each.parent) for name in ("summary.json", "metadata.yaml") for each in folder.glob(f"*/{name}")
        )
        hint = f"; did you mean {' or '.join(inside[:3])}?" if inside else ""
        raise InputError(f"{folder}: expected a bag, or the folder of a finished run with its summary.json{hint}")
    data = read_yaml(path, MAX_SUMMARY_BYTES)
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if key in Summary.model_fields}
    summary = Summary.parse(data, path)
    return Record(trace, _read_trace(trace), summary.settings, [summary.model], summary.goals)


def _read_trace(path: Path) -> list[Row]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            if missing := [name for name in NEEDED_COLUMNS if name not in (reader.fieldnames or ())]:
                raise InputError(f"{path}: no column {missing[0]!r}; expected the comma-separated trace of a run")
            rows = [row for row in reader if any(row.values())]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: not CSV in UTF-8: {error}") from None
    for number, row in enumerate(rows, start=2):
        if None in row or None in row.values():
            raise InputError(f"{path}: row {number} has {'more' if None in row else 'fewer'} cells than the header")
    return rows
