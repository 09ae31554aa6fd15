"""A user's files as episodes, and how episodes are split."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from tqdm import tqdm

from surehand.errors import InputError
from surehand.learning.csv_log import read_csv
from surehand.learning.episodes import LEAST_STOP_SPEED, Episode
from surehand.learning.joint_state_log import read_joint_states
from surehand.learning.logs import on_ticks
from surehand.messages import JOINTS, Array
from surehand.recording.format import STATE
from surehand.recording.reader import is_bag, run_in
from surehand.robot.arm import Arm
from surehand.safety.calibration import Context
from surehand.settings import Settings

LEAST_EPISODES, BLOCKS = 5, 15  # fewer episodes are cut into about this many blocks of time
HELD_OUT_SHARE = 0.4
LANDMARK_TICKS = 5
SAME_STATE = 2e-5  # rad and rad/s: above a spreadsheet's rounding, and far below the noise of a velocity


@dataclass(frozen=True)
class Data:
    """What a command was told about its data."""

    paths: Sequence[Path]  # bags, CSV files, and folders of either
    changes: Mapping[str, Any] = field(default_factory=dict)  # settings by dotted name
    window: float | None = None  # s
    state_topic: str | None = None
    command_topic: str | None = None

    def load(self, defaults: Settings) -> tuple[Arm, list[Episode]]:
        """The episodes, and the arm they are of. Our bags state its settings; other logs go by `defaults`."""
        files = list(dict.fromkeys(file.resolve() for path in self.paths for file in _files(path)))
        bags = tqdm(list(filter(is_bag, files)), "reading", disable=None, leave=False)
        runs = {file: run_in(file, (STATE,)) for file in bags}
        recorded = {file: run.settings for file, run in runs.items() if run}
        settings = next(iter(recorded.values()), defaults).override(self.changes)
        for file, theirs in recorded.items():
            for name, value in Context.of(theirs):
                if name != "window" and value != (ours := getattr(Context.of(settings), name)):
                    raise InputError(f"{file}: it was recorded with {name} {value!r}, not {ours!r}")
        arm = Arm(with_window(settings, settings.gate.window if self.window is None else self.window))
        episodes: list[Episode] = []
        for file in files:
            if run := runs.get(file):
                sound = (state for state in run.states if not state.fault)
                episodes += [list(states) for _, states in groupby(sound, lambda state: state.session)]
            else:
                episodes.append(self._log(arm, file))
        if not any(state.applied.any() for episode in episodes for state in episode):
            raise InputError("the arm is never commanded to move in this data")
        return arm, _distinct(episodes)

    def _log(self, arm: Arm, file: Path) -> Episode:
        topics = self.state_topic, self.command_topic
        try:
            return on_ticks(arm, read_joint_states(file, arm.name, *topics) if is_bag(file) else read_csv(file))
        except (InputError, OSError, csv.Error) as error:
            raise InputError(f"{file}: {getattr(error, 'strerror', error)}") from None


def _files(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() or is_bag(path):
        yield path
        return
    bags = {each.parent for each in path.rglob("metadata.yaml")}
    files = [each for each in path.rglob("*") if each.suffix.lower() in (".csv", ".mcap", ".db3", ".bag")]
    if not (found := sorted(bags | {file for file in files if file.parent not in bags})):
        raise InputError(f"{path}: it holds no bag and no CSV file")
    yield from found


def with_window(settings: Settings, seconds: float) -> Settings:
    """Settings for scoring over any window. The gate refuses a calibration whose window is not its own."""
    if not settings.period - 1e-9 <= seconds <= 10:
        raise InputError(f"--window: {seconds:g} s is not between a tick, {settings.period:g} s, and 10 s")
    return settings.model_copy(update={"gate": settings.gate.model_copy(update={"window": seconds})})


def _moving_states(episodes: Sequence[Episode]) -> Array:
    rows = [(state.position, state.velocity) for episode in episodes for state in episode]
    states = np.reshape(rows, (-1, 2 * JOINTS))
    return states[np.abs(states[:, JOINTS:]).max(axis=1) > LEAST_STOP_SPEED]


def landmarks(episodes: Sequence[Episode]) -> Array:
    """(n, 14) states by which data is known again, under another name, in another format, or in part."""
    return _moving_states(episodes)[::LANDMARK_TICKS]


def overlaps(episodes: Sequence[Episode], known: Array) -> bool:
    states = _moving_states(episodes)
    return bool(np.isfinite(KDTree(known).query(states, p=np.inf, distance_upper_bound=SAME_STATE)[0]).any())


def _distinct(episodes: Sequence[Episode]) -> list[Episode]:
    """Without repeats, such as a run's trace beside its bag, which could land on both sides of a split."""
    kept, known = [], landmarks([])
    for episode in sorted(episodes, key=len, reverse=True):
        if not overlaps([episode], known):
            kept.append(id(episode))
            known = np.vstack([known, landmarks([episode])])
    return [episode for episode in episodes if id(episode) in kept]


def units(arm: Arm, episodes: Sequence[Episode]) -> list[Episode]:
    """What splits and bootstraps count: episodes where there are enough, and otherwise blocks of time."""
    if len(episodes) >= LEAST_EPISODES:
        return list(episodes)
    length = max(1, sum(map(len, episodes)) // BLOCKS // arm.window) * arm.window + 1
    return [episode[first : first + length] for episode in episodes for first in range(0, len(episode), length)]


def split(arm: Arm, episodes: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
    """Training and held-out data. Episodes are drawn at random; of blocks, the last in time are held out."""
    parts = units(arm, episodes)
    if len(episodes) >= LEAST_EPISODES:
        parts = [parts[index] for index in np.random.default_rng(arm.settings.seed).permutation(len(parts))]
    cut = max(1, round((1 - HELD_OUT_SHARE) * len(parts)))
    return parts[:cut], parts[cut:]
