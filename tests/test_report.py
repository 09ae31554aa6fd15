"""The trace, the report and the clip of one short run."""

import csv
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from surehand.cli import main
from surehand.recording.reader import read_run
from surehand.report import bag
from surehand.report.record import read_folder

MARKUP = "<script>alert(1)</script> {{ 7 * 7 }} $x^$"
TASK = {
    "scene": [{"name": MARKUP, "sphere": {"radius": 0.05}, "position": [0.5, -0.3, 0.3]}],
    "goals": [{"position": [0.4, 0.15, 0.4]}],
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (task := folder / "reach.yaml").write_text(json.dumps(TASK))
    assert main(["run", str(task), "--out", str(folder), "--video", "--record", str(folder / "bags")]) == 0
    return folder / "reach"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "<b>reach")


def test_the_page_has_every_chart_and_needs_no_other_file(run):
    assert main(["report", str(run)]) == 0
    page = Page(run / "report.html")
    assert len(page.links) == 7 and all(link.startswith("data:image/svg+xml") for link in page.links)
    assert "1 of 1 goals reached" in page.text and "<b>reach" in page.text


def test_the_trace_ends_at_the_goal_with_errors_that_fit_their_scores(finished):
    column = read_folder(finished).column
    distance = column("goal_distance")[np.isfinite(column("goal_distance"))]
    assert distance[0] > 0.15 and distance[-1] < 0.002
    assert (column("clearance") > column("margin")).all()
    assert 0 < np.nanmax(column("model_error")) < 0.02
    assert 0 < np.nanmedian(column("score")) < column("bound").min()


def test_vetoes_are_counted_by_reason_and_text_stays_text(run):
    rows = read_folder(run).rows
    for row, reason in zip(rows[5:], ["stale", "obstacle", "obstacle"], strict=False):
        row.update(verdict="vetoed", reason=reason, detail=MARKUP)
    with (run / "trace.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    assert main(["report", str(run), "--out", str(run / "page.html")]) == 0
    page = Page(run / "page.html")
    assert "script" not in page.tags and f"obstacle20.12 s{MARKUP}" in page.text
    assert f"3 of {len(rows)} ticks vetoed" in page.text


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("summary.json", lambda text: text.replace('"version": 1', '"version": 2'), "version"),
        ("trace.csv", lambda text: text[:-40], "fewer cells"),
        ("trace.csv", lambda text: text.splitlines()[0], "at least one tick"),
        ("trace.csv", lambda text: text.replace(",", ";"), "no column 't'"),
        ("trace.csv", lambda text: re.sub(r"\n0.02,", "\nsoon,", text), "row 3: t is 'soon'"),
    ],
)
def test_a_damaged_run_is_refused(run, name, damage, cause, capsys):
    (run / name).write_text(damage((run / name).read_text()))
    assert main(["report", str(run)]) == 2
    assert cause in capsys.readouterr().err


def test_the_folder_above_a_run_gets_a_hint(finished, capsys):
    assert main(["report", str(finished.parent)]) == 2
    assert f"did you mean {finished}?" in capsys.readouterr().err


def test_the_clip_lasts_as_long_as_the_run_and_shows_the_arm_move(finished):
    def arm_pixels(frame):
        clip.seek(frame)
        return np.array(clip.convert("RGB")).min(axis=2) > 150

    duration = json.loads((finished / "summary.json").read_text())["duration_s"]
    with Image.open(finished / "clip.gif") as clip:
        assert clip.n_frames / 10 == pytest.approx(duration, abs=0.21)
        assert (arm_pixels(0) != arm_pixels(clip.n_frames - 1)).sum() > 1000


def test_a_bag_gives_the_errors_that_the_run_itself_saw(finished):
    (folder,) = (finished.parent / "bags").iterdir()
    replayed, seen = bag.read_bag(folder), read_folder(finished)
    for name in ("q1", "bound", "score", "aleatoric", "epistemic"):
        assert replayed.column(name)[-len(seen.rows) :] == pytest.approx(seen.column(name), nan_ok=True)
    assert main(["report", str(folder)]) == 0
    assert len(Page(folder / "report.html").links) == 4


def test_a_bag_is_not_replayed_with_another_model(finished, caplog):
    (folder,) = (finished.parent / "bags").iterdir()
    assert bag._model(replace(read_run(folder), models=["0" * 64])) is None
    assert "not the one model" in caplog.text


def test_a_run_with_the_most_goals_that_a_task_may_have_is_read(run):
    summary = json.loads((run / "summary.json").read_text())
    missed = {"reached": False, "error_code": "TIMEOUT", "error_msg": "not reached within 20 s: " + "a cause " * 12}
    summary["goals"] = [summary["goals"][0] | missed] * 1000
    (run / "summary.json").write_text(json.dumps(summary, indent=2))
    assert len(read_folder(run).goals) == 1000
