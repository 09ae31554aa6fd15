"""What the README and the manual show does work."""

import json
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from manual import DOCS, LOOSE, blocks, commands, shown

from benchmarks.live import PATIENCE, LiveStack, free_domain
from surehand.cli import _parser, main
from surehand.launch.runner import resolve
from surehand.learning import pretrain
from surehand.paths import SHARE
from surehand.scene.obstacles import Scene
from surehand.scene.tasks import Task
from surehand.schema import read_yaml
from surehand.settings import Settings

README = SHARE / "README.md"
PAGES = [*SHARE.glob("*.md"), *SHARE.glob("docs/*.md")]


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "sim").symlink_to(SHARE / "sim")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_DOMAIN_ID", str(free_domain()))
    return tmp_path


def test_the_demo_reaches_its_goals(in_a_clone):
    demo = subprocess.run([sys.executable, "-m", "surehand_ros.demo"], stdout=subprocess.PIPE, text=True, timeout=400)
    assert demo.returncode == 0 and "Reached 4 of 4 goals" in demo.stdout


def test_the_readme_works_from_top_to_bottom(in_a_clone):
    launch, run, report = commands(README)
    with subprocess.Popen([sys.executable, "-m", "surehand", *launch]) as launcher:
        try:
            subprocess.run([sys.executable, "-c", *blocks(README, "python")], check=True, timeout=PATIENCE)
        finally:
            launcher.send_signal(signal.SIGINT)
    assert (launcher.returncode, main(run), main(report)) == (0, 0, 0)
    assert (in_a_clone / report[1] / "report.html").is_file()


def test_the_learning_tutorial_works_from_top_to_bottom(in_a_clone, learned, capsys):
    """The fixture has run its first command, and recorded the bags that it speaks of."""
    _, learn_live, train, evaluate, (_, name, *arguments) = commands(DOCS / "learning.md")
    Path("bags").symlink_to(learned.parent / "bags")
    assert main([*train, *LOOSE]) == 0
    with LiveStack(name, [*arguments, "record:=other_bags"], {"sim.delay": 0.01, "gate.link_timeout": 2.0}) as stack:
        command = [sys.executable, "-m", "surehand", *learn_live, "--seconds=5", "--kind=gp", *LOOSE, "--out=again"]
        said = subprocess.run(command, env=stack.environment, stderr=subprocess.PIPE, text=True, timeout=600).stderr
    assert "On held-out data" in said and ("stays" in said or Path("again").is_dir())
    capsys.readouterr()
    assert main(evaluate) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["rmse"] < report["prior_rmse"]


def test_a_pretrained_model_runs_under_the_settings_that_it_was_made_for(in_a_clone, monkeypatch):
    monkeypatch.setattr(pretrain, "pretrain", partial(pretrain.pretrain, episodes=(2, 8), steps=100))
    assert main([*shown("configuration.md", "pretrain"), *LOOSE]) == 0
    Path("task.yaml").write_text(*blocks(DOCS / "planner.md", "yaml"))
    assert main(["run", "task.yaml", "--out", "runs", "--set=dynamics_factor=0.7", "--set=model=models/brisk"]) == 0


def test_the_hardware_tutorials_doctor_passes_and_its_cell_is_valid(rig, tmp_path):
    doctor, _, *options = shown("hardware.md", "doctor")
    assert main([doctor, rig.address, *options]) == 0
    (tmp_path / "cell.yaml").write_text(*blocks(DOCS / "hardware.md", "yaml"))
    assert Settings.parse(read_yaml(tmp_path / "cell.yaml")["/**"]["ros__parameters"]).tool.mass == 0.4


def test_every_command_in_the_manual_is_understood():
    assert all(_parser().parse_args(words).function for page in PAGES for words in commands(page))


def test_every_launch_in_the_manual_resolves(in_a_clone):
    (in_a_clone / "cell.yaml").write_text(*blocks(DOCS / "hardware.md", "yaml"))
    launches = [words[1:] for page in PAGES for words in commands(page) if words[0] == "launch" and "..." not in words]
    assert len(launches) > 5
    assert all(len(resolve(name, arguments)) >= 5 for name, *arguments in launches)


@pytest.mark.parametrize(("page", "kind"), [("planner.md", Task), ("scenes.md", Scene)])
def test_the_files_in_the_manual_are_read(tmp_path, page, kind):
    (tmp_path / "shown.yaml").write_text(*blocks(DOCS / page, "yaml"))
    content = kind.read(tmp_path / "shown.yaml")
    assert content.scene or content.goals


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        path = Path(os.path.normpath(page.parent / target))
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(), flags=re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
