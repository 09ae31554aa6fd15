"""MotionBenchMaker's problems in closed loop, pick and place, and the cost of large scenes."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure, figure, in_parallel
from benchmarks.motion_bench_maker import read_problem, scene_files
from benchmarks.picking import pick_and_place
from benchmarks.reach import Attempt, attempt
from benchmarks.referee import Referee
from benchmarks.scaling import scaling_figures
from surehand.robot.arm import Arm
from surehand.settings import Settings

DISTANCE, DEGREES, TIME_LIMIT = 0.005, 2.0, 20.0
PICKS = 50
UNGUIDED_STRIDE = 5  # without --full, only every fifth problem is run without the guide


def _solve(case: tuple[Path, bool, int]) -> tuple[str, Attempt] | None:
    """None for a problem whose own joint goal is outside the limits or in collision."""
    path, guide, seed = case
    arm = Arm(Settings())
    problem = read_problem(arm, path)
    referee = Referee(arm, problem.scene, itself=False)
    if referee.touches(problem.end) or not np.array_equal(
        problem.end.clip(arm.limits.lower, arm.limits.upper), problem.end
    ):
        return None
    goal = referee.goal_at(problem.end, position_tolerance=DISTANCE, orientation_tolerance=np.radians(DEGREES))
    settings = Settings(start=tuple(problem.start), seed=seed, planner={"guide": guide})
    result = attempt(settings, problem.scene, goal)
    if guide and not _solved(result):
        print(f"  {problem.scenario} {problem.number}: {result.message or result.broken_limit or result.seconds}")
    return problem.scenario, result


def _solved(result: Attempt) -> bool:
    return result.solved(DISTANCE, DEGREES) and result.seconds <= TIME_LIMIT


def _problem_figures(options: Namespace) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        paths = scene_files(options.problems, Path(scratch))[:: round(1 / options.share)]
        guided, unguided = (
            [each for each in in_parallel(_solve, [(path, guide, options.seed) for path in chosen], "problems") if each]
            for guide, chosen in ((True, paths), (False, paths[:: 1 if options.full else UNGUIDED_STRIDE]))
        )
    for scenario in dict(guided):
        results = [result for name, result in guided if name == scenario]
        yield figure(f"{scenario}: solved of {len(results)}", 100 * np.mean(list(map(_solved, results))), "%")
        yield figure(f"{scenario}: median time", np.median([each.seconds for each in results]), "s")
    results = [result for _, result in guided]
    yield figure(f"solved of {len(results)} valid problems", 100 * np.mean(list(map(_solved, results))), "%", ">= 97")
    yield figure("median time", np.median([each.seconds for each in results]), "s", "< 6")
    yield figure("runs with a contact", sum(each.contact for _, each in guided + unguided), "", "= 0")
    yield figure("guide, off the tick, p50", 1000 * np.median([each.guide_seconds for each in results]), "ms")
    yield figure("guide, off the tick, p99", 1000 * np.percentile([each.guide_seconds for each in results], 99), "ms")
    yield figure(
        f"without the guide: solved of {len(unguided)}", 100 * np.mean([_solved(each) for _, each in unguided]), "%"
    )


def run(options: Namespace) -> Iterator[Figure]:
    if options.problems:
        yield from _problem_figures(options)
    else:
        print("  MotionBenchMaker is left out: give its archive or folder with --problems PATH")
    failures = in_parallel(
        pick_and_place, [(options.seed, index) for index in range(round(PICKS * options.share))], "picks"
    )
    for index, failure in enumerate(failures):
        if failure:
            print(f"  pick {index}: {failure}")
    yield figure(f"{len(failures)} picks and places: succeeded", 100 * failures.count("") / len(failures), "%", ">= 96")
    yield from scaling_figures(options.seed)
