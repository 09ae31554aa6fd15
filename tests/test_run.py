"""`surehand run`."""

import csv
import json

import pytest

from surehand.cli import main

NEAR = "goals: [{position: [0.35, 0.1, 0.45], orientation: [1, 0, 0, 0]}]\n"
BALL = "scene: [{name: ball, sphere: {radius: 0.1}, position: [%s]}]\n"


@pytest.fixture
def run(tmp_path):
    def run(*texts, options=()):
        for index, text in enumerate(texts):
            (tmp_path / f"task{index}.yaml").write_text(text)
        return main(["run", *sorted(map(str, tmp_path.glob("*.yaml"))), "--out", str(tmp_path / "out"), *options])

    return run


def test_a_run_writes_its_summary_and_a_row_a_tick(run, tmp_path):
    assert (
        run(NEAR + "robot: fr3\nsim: {payload: 1.0}", options=["--seed", "3", "--set", "planner.optimizer=mppi"]) == 0
    )
    summary = json.loads((tmp_path / "out/task0/summary.json").read_text())
    with (tmp_path / "out/task0/trace.csv").open() as trace:
        rows = list(csv.DictReader(trace))
    assert summary["reached"] is True and summary["veto_rate"] < 0.05
    assert 0 < summary["plan_ms"]["p50"] <= summary["plan_ms"]["p99"]
    assert (summary["settings"]["seed"], summary["settings"]["planner"]["optimizer"]) == (3, "mppi")
    assert list(rows[0])[:23] == [
        "t",
        *(f"{name}{joint}" for name in ("q", "dq", "u") for joint in range(1, 8)),
        "verdict",
    ]
    assert float(rows[-1]["t"]) + 0.02 == pytest.approx(summary["duration_s"]) == 0.02 * len(rows)
    travelled = float(rows[-1]["q1"]) - float(rows[0]["q1"])
    assert 0.02 * sum(float(row["u1"]) for row in rows) == pytest.approx(travelled, abs=0.005)


def test_a_goal_that_explores_has_its_information_in_the_trace(run, tmp_path):
    assert run("goals: [{joints: [0, -0.785, 0, -2.356, 0, 1.571, 0.785], explore: 0.1}]") == 0
    with (tmp_path / "out/task0/trace.csv").open() as trace:
        assert float(next(csv.DictReader(trace))["cost_salience"]) < 0


def test_a_goal_that_is_missed_exits_1(run, capsys):
    assert run(NEAR + "timeout: 0.1") == 1
    assert "goals[0]: TIMEOUT" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("goals: [{position: [3, 0, 0]}]", [], "task1.yaml: goals[0].position: out of reach"),
        (NEAR + BALL % "0.35, 0.25, 0.4", [], "inside the margin of obstacle 'ball'"),
        (NEAR + BALL % "0.3, 0, 0.5", [], "start: panda_"),
        (NEAR + "start: [0, 0, 0, 0, 0, 0, 0]", [], "start: panda_joint4"),
        (NEAR, ["--set", "sped=1"], "did you mean 'speed'"),
        (NEAR, ["--set", "dynamics_factor=0.3"], "surehand pretrain"),
    ],
)
def test_bad_input_exits_2_before_anything_runs(run, tmp_path, capsys, text, options, message):
    assert run(NEAR, text.replace("0.1, 0.45", "0.2, 0.45"), options=options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("robot", ["panda", "fr3"])
def test_100_hz_needs_only_its_setting(run, tmp_path, robot):
    assert run(f"{NEAR}robot: {robot}", options=["--set", "rate=100"]) == 0
    assert json.loads((tmp_path / "out/task0/summary.json").read_text())["veto_rate"] == 0
