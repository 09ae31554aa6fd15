"""`surehand run`: a task in lockstep, with its summary and its trace."""

import csv
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.messages import HAND_OPEN
from surehand.models.pushed_store import load_object_models
from surehand.models.store import load_model
from surehand.planning.pushing.checks import after_push
from surehand.planning.targets import Targets
from surehand.robot.arm import Arm
from surehand.runtime.film import Film
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.runtime.lockstep_trace import lockstep_row
from surehand.runtime.trace import COLUMNS, EXPLORING_COLUMNS, TARGET_COLUMNS
from surehand.safety.calibration import load_calibration
from surehand.safety.space import FreeSpace
from surehand.safety.trust import Trust
from surehand.scene.tasks import Task
from surehand.settings import Settings
from surehand.viewing.clip import save_clip

FORMAT_VERSION = 1


def run_tasks(paths: Sequence[Path], out: Path, changes: Mapping[str, Any], video: bool = False) -> bool:
    """Check every task, and only then run them. Returns whether every goal was reached."""
    for stem, count in Counter(path.stem for path in paths).items():
        if count > 1:
            raise InputError(f"{count} tasks are named {stem!r}, and would overwrite each other's results")
    for name in {"scene", "source", "backend"} & changes.keys():
        raise InputError(f"--set {name}: a task runs its own scene, with the planner, in the simulator")
    checked = [_checked(path, changes) for path in paths]
    reached = True
    for path, (task, settings) in zip(paths, checked, strict=True):
        summary = run_task(task, settings, out / path.stem, video)
        count = sum(goal["reached"] for goal in summary["goals"])
        print(f"{path.stem}: {count} of {len(task.goals)} goals reached in {summary['duration_s']:.2f} s")
        for index, goal in enumerate(summary["goals"]):
            if not goal["reached"]:
                print(f"  goals[{index}]: {goal['error_code']}: {goal['error_msg']}")
        reached &= summary["reached"]
    return reached


def _checked(path: Path, changes: Mapping[str, Any]) -> tuple[Task, Settings]:
    task = Task.read(path)
    settings = task.settings(changes)
    arm, field = Arm(settings), ""
    try:
        if flaw := Trust(arm, load_calibration(settings)).flaw(load_model(arm).hash):
            raise InputError(flaw)
        space, start = FreeSpace(arm, task, settings.commission), np.array(settings.start)
        space.check_start()
        models = load_object_models(settings)
        for index, goal in enumerate(task.goals):
            field = f"goals[{index}]."
            if goal.object:
                space = after_push(space, goal, models)
            else:
                Targets(space.but(horizon=None)).all(goal, start, settings.seed)
    except InputError as error:
        raise InputError(f"{path}: {field}{error}", error.code) from None
    return task, settings


def run_task(task: Task, settings: Settings, folder: Path, video: bool = False) -> dict[str, Any]:
    """Run the goals in order, write summary.json and trace.csv, and clip.gif if asked, and return the summary."""
    ticks: list[Tick] = []
    goals = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "summary.json").unlink(missing_ok=True)  # an interrupted run must not leave an older success
        trace = (folder / "trace.csv").open("w", newline="", encoding="utf-8")
    except OSError as error:
        raise InputError(f"--out: {folder}: {error.strerror}") from None
    with trace, Lockstep(settings, task) as stack:
        explores = any(goal.explore for goal in task.goals)
        writer = csv.DictWriter(trace, COLUMNS + TARGET_COLUMNS * settings.compliant + EXPLORING_COLUMNS * explores)
        writer.writeheader()
        film = Film(stack) if video else None

        def record(tick: Tick) -> None:
            ticks.append(tick)
            writer.writerow(lockstep_row(stack, tick, ticks[0].time))
            if film:
                film.add(tick)

        stack.on_tick = record
        for goal in task.goals:
            began, move = stack.time, stack.move_to(goal, task.timeout_of(goal))
            assert move.outcome
            if goal.object and move.outcome.code == ErrorCode.SUCCESS:
                stack.grip(HAND_OPEN)  # a task's poses are checked with open fingers
            goals.append(
                {
                    "reached": move.outcome.code == ErrorCode.SUCCESS,
                    "error_code": move.outcome.code.name,
                    "error_msg": move.outcome.message,
                    "duration_s": round(stack.time - began, 6),
                    "error": asdict(move.error),
                }
            )
    plan_ms = np.percentile([tick.plan_seconds * 1000 for tick in ticks], [50, 99])
    summary = {
        "version": FORMAT_VERSION,
        "reached": all(goal["reached"] for goal in goals),
        "duration_s": round(len(ticks) * settings.period, 6),
        "veto_rate": float(np.mean([not tick.verdict.admitted for tick in ticks])),
        "plan_ms": {"p50": round(plan_ms[0], 3), "p99": round(plan_ms[1], 3)},
        "goals": goals,
        "model": stack.forecaster.model.hash,
        "settings": settings.model_dump(),
    }
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    if film:
        save_clip(folder / "clip.gif", stack.arm, film.drawings, film.period)
    return summary
