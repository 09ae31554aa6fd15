"""What the README and the manual show does work."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.live import PATIENCE, free_domain
from surehand.cli import main
from surehand.launch.runner import resolve
from surehand.paths import SHARE
from surehand.scene.obstacles import Scene
from surehand.scene.tasks import Task

README = SHARE / "README.md"
PAGES = [*SHARE.glob("*.md"), *SHARE.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), flags=re.DOTALL)


def commands(page):
    """The arguments of each `surehand` command on a page."""
    lines = [shlex.split(line, comments=True) for block in blocks(page, "bash") for line in block.splitlines()]
    return [words[1:] for words in lines if words and Path(words[0]).name == "surehand"]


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


def test_every_launch_in_the_manual_resolves(in_a_clone):
    (in_a_clone / "cell.yaml").write_text(*blocks(SHARE / "docs/hardware.md", "yaml"))
    launches = [words[1:] for page in PAGES for words in commands(page) if words[0] == "launch" and "..." not in words]
    assert len(launches) > 5
    assert all(len(resolve(name, arguments)) >= 5 for name, *arguments in launches)


@pytest.mark.parametrize(("page", "kind"), [("planner.md", Task), ("scenes.md", Scene)])
def test_the_files_in_the_manual_are_read(tmp_path, page, kind):
    (tmp_path / "shown.yaml").write_text(*blocks(SHARE / "docs" / page, "yaml"))
    shown = kind.read(tmp_path / "shown.yaml")
    assert shown.scene or shown.goals


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        path = Path(os.path.normpath(page.parent / target))
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(), flags=re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
