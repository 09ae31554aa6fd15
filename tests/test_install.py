"""A wheel, installed into an environment outside the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from numba.core.caching import UserProvidedCacheLocator

from benchmarks.live import free_domain
from surehand.launch import workspace
from surehand.paths import CACHE, SHARE
from surehand_ros.client import Client

SITE = Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
INTERFACES = "ros2_ws/src/surehand_msgs"
# Set-up has just built the same files, and building them again takes a minute.
BORROW_INTERFACES = """
import shutil, sys
from surehand.launch.workspace import INSTALL, ROOT, _fingerprint
shutil.copytree(sys.argv[1] + "/surehand_msgs", INSTALL / "surehand_msgs")
(ROOT / "build" / "surehand_msgs").mkdir(parents=True)
(INSTALL / "surehand_msgs" / ".fingerprint").write_text(_fingerprint("surehand_msgs"))
"""


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def borrow_dependencies(prefix):
    """Link in all of this environment but Surehand, which saves gigabytes of downloads."""
    for folder in (SITE, "lib", "bin", "."):
        for entry in Path(sys.prefix, folder).iterdir():
            if "surehand" not in entry.name and not os.path.lexists(link := prefix / folder / entry.name):
                link.symlink_to(entry)


def borrow_kernels(package, cache):
    """Numba knows a compiled kernel by its file's folder and date. Without this, all would compile again."""
    ours, theirs = SHARE / "src" / "surehand" / "kernels", package / "kernels"
    for source in ours.glob("*.py"):
        shutil.copystat(source, theirs / source.name)
    old, new = (UserProvidedCacheLocator.get_suitable_cache_subpath(str(each / "any.py")) for each in (ours, theirs))
    for folder in CACHE.glob(f"kernels/*/{old}"):
        shutil.copytree(folder, cache / "kernels" / folder.parent.name / new)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("user")
    prefix, offline = home / "env", ["--no-deps", "--no-index"]
    subprocess.run([*PIP, "wheel", *offline, "--no-build-isolation", "-w", home, SHARE], check=True)
    venv.create(prefix, symlinks=True, system_site_packages="ROS_DISTRO" in os.environ)
    (prefix / "include").rename(home / "unused")  # the ROS wheels keep their headers there
    subprocess.run([*PIP, "--python", prefix, "install", *offline, *home.glob("*.whl")], check=True)
    borrow_dependencies(prefix)
    borrow_kernels(prefix / SITE / "surehand", home / "cache" / "surehand")
    return home


def start(home, program, *arguments, domain=0):
    """Start an installed program, with nothing of the checkout on any path."""
    variables = os.environ | {"XDG_CACHE_HOME": str(home / "cache"), "ROS_DOMAIN_ID": str(domain)}
    variables.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None)  # so that the wheels set up the new library path
    for name in [name for name in variables if name.endswith("PATH")]:
        variables[name] = ":".join(part for part in variables[name].split(":") if not part.startswith(str(SHARE)))
    return subprocess.Popen([home / "env" / "bin" / program, *arguments], cwd=home, env=variables)


def test_it_runs_a_task_reports_on_it_and_passes_the_doctor(home):
    (home / "reach.yaml").write_text(json.dumps({"goals": [{"position": [0.4, 0.1, 0.4]}]}))
    assert start(home, "surehand", "run", "reach.yaml", "--out", "runs").wait() == 0
    assert start(home, "surehand", "report", "runs/reach").wait() == 0
    assert start(home, "surehand", "doctor").wait() == 0
    assert not list((home / "cache" / "surehand").glob("ros2_ws*"))


def test_it_builds_its_nodes_into_the_cache_once_and_launches(home):
    assert files_in(home / "env" / SITE / "surehand" / "share" / INTERFACES) == files_in(SHARE / INTERFACES)
    assert start(home, "python", "-c", BORROW_INTERFACES, workspace.INSTALL).wait() == 0
    domain = free_domain()
    launch = start(home, "surehand", "launch", "sim", domain=domain)
    try:
        with Client(patience=900, domain_id=domain) as client:
            client.wait(lambda: client.verdict or launch.poll() is not None)
            assert launch.poll() is None
            client.wait_until_ready()
            assert client.move_to((0.4, 0.1, 0.4)).position_error < 0.002
    finally:
        launch.send_signal(signal.SIGINT)
        status = launch.wait()
    assert status == 0
    (stamp,) = (home / "cache" / "surehand").glob("ros2_ws-*/install/surehand_ros/.fingerprint")
    built = stamp.stat().st_mtime_ns
    assert start(home, "surehand", "launch", "sim", "nodes:=planning", "robot:=nonesuch", domain=domain).wait() == 2
    assert stamp.stat().st_mtime_ns == built
