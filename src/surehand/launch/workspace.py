"""Builds the two ROS packages with colcon, when they have changed, and gives the environment that finds them."""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from importlib import metadata, util
from pathlib import Path

from surehand.errors import InputError
from surehand.paths import CACHE, IN_CHECKOUT, SHARE

SOURCES = SHARE / "ros2_ws" / "src"
PACKAGES = ("surehand_msgs", "surehand_ros")
PREFIX = Path(sys.prefix)
# A build belongs to one Python environment, so each has its own folder in the cache.
ROOT = SOURCES.parent if IN_CHECKOUT else CACHE / f"ros2_ws-{hashlib.sha256(bytes(PREFIX)).hexdigest()[:12]}"
INSTALL = ROOT / "install"
_ACTIVATE_HEADING = "\n# Surehand's ROS packages\n"


def build() -> None:
    """Bring the packages up to date. Cheap when they are."""
    if not (util.find_spec("rclpy") and util.find_spec("colcon_core")):
        raise InputError(
            "ROS 2 or colcon is missing: install Surehand with its `ros` extra, "
            "or source ROS 2 Jazzy and install the `colcon` extra"
        )
    (ROOT / "build").mkdir(parents=True, exist_ok=True)
    with (ROOT / "build" / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for package in PACKAGES:
            stamp, fingerprint = INSTALL / package / ".fingerprint", _fingerprint(package)
            if not (stamp.is_file() and stamp.read_text() == fingerprint and (ROOT / "build" / package).is_dir()):
                _build_afresh(package)
                stamp.write_text(fingerprint)


def environment() -> dict[str, str]:
    """This process's environment with the built workspace added."""
    return _prepend(_search_paths(), _underlay())


def executable(package: str, name: str) -> Path:
    """Where the build puts one of a package's programs."""
    return INSTALL / package / "lib" / package / name


def link_into_venv() -> None:
    """Let the checkout's virtual environment import the packages, and export their paths when it is activated."""
    paths = _search_paths()
    Path(sysconfig.get_path("purelib"), "surehand_workspace.pth").write_text("\n".join(paths["PYTHONPATH"]))
    if _uses_ros_wheels():
        # The wheels put this folder on every Python's library path, which is where type support is looked up.
        for library in INSTALL.glob("surehand_msgs/lib/*.so"):
            link = PREFIX / "lib" / library.name
            if link.resolve() != library.resolve():
                link.unlink(missing_ok=True)
                link.symlink_to(library)
    activate = PREFIX / "bin" / "activate"
    original, _, _ = activate.read_text().partition(_ACTIVATE_HEADING)
    exports = [f'export {name}={shlex.quote(":".join(paths[name]))}"${{{name}:+:${name}}}"\n' for name in paths]
    activate.write_text(original + _ACTIVATE_HEADING + "".join(exports))


def _search_paths() -> dict[str, list[str]]:
    """What sourcing the workspace adds. Colcon's own scripts fail in a path with spaces."""
    modules = sorted([*INSTALL.glob("*/lib/*/*-packages"), *INSTALL.glob("*/local/lib/*/*-packages")])
    if IN_CHECKOUT:
        modules.insert(0, ROOT / "build" / "surehand_ros")
    return {
        "AMENT_PREFIX_PATH": [str(INSTALL / package) for package in PACKAGES],
        "CMAKE_PREFIX_PATH": [str(INSTALL / "surehand_msgs")],
        "LD_LIBRARY_PATH": [str(INSTALL / "surehand_msgs" / "lib")],
        "PYTHONPATH": [str(folder) for folder in modules],
    }


def _prepend(paths: Mapping[str, list[str]], variables: Mapping[str, str]) -> dict[str, str]:
    joined = {name: ":".join(filter(None, [*folders, variables.get(name)])) for name, folders in paths.items()}
    return {**variables, **joined}


def _uses_ros_wheels() -> bool:
    return any(metadata.distributions(name="ros-rclpy"))


def _underlay() -> dict[str, str]:
    """The environment of ROS itself. With the wheels, the Python environment is the ROS prefix."""
    wheels = {"AMENT_PREFIX_PATH": [sys.prefix], "CMAKE_PREFIX_PATH": [sys.prefix], "PATH": [str(PREFIX / "bin")]}
    return _prepend(wheels if _uses_ros_wheels() else {}, os.environ)


def _fingerprint(package: str) -> str:
    """A hash of all that a build depends on."""
    digest = hashlib.sha256(f"{PREFIX} {ROOT} {sys.version_info[:2]} {os.environ.get('ROS_DISTRO')}".encode())
    source = SOURCES / package
    # A checkout's build links to the nodes' folder and to each file of these, so edits need no rebuild.
    linked = ("launch", "config") if IN_CHECKOUT else ()
    for path in sorted([*source.glob("*"), *source.glob("*/**/*")]):
        name = path.relative_to(source)
        if not path.is_file() or "__pycache__" in name.parts or (IN_CHECKOUT and name.parts[0] == package):
            continue
        digest.update(bytes(name) + b"\0" + (b"" if name.parts[0] in linked else path.read_bytes()))
    return digest.hexdigest()


def _build_afresh(package: str) -> None:
    """Build from nothing, since colcon would keep what a deleted interface generated."""
    print(f"Building {package} into {INSTALL}", file=sys.stderr)
    for folder in (ROOT / "build", INSTALL):
        shutil.rmtree(folder / package, ignore_errors=True)
    if _uses_ros_wheels():
        _repair_cmake_exports()
    command = [sys.executable, "-m", "colcon", "build", "--base-paths", str(SOURCES), "--packages-select", package]
    if IN_CHECKOUT:
        command.append("--symlink-install")
    command += ["--cmake-args", "-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={sys.executable}"]
    # An outer make's flags would keep the compiler to one job.
    variables = {name: value for name, value in _underlay().items() if name != "MAKEFLAGS"}
    result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    if result.returncode:
        raise InputError(
            f"{result.stdout}{result.stderr}{package} did not build. It needs CMake, make, a C++ compiler "
            f"and Python's headers; the full log is in {ROOT / 'log'}"
        )


def _repair_cmake_exports() -> None:
    """Drop the include folders of the machine that built the wheels, which CMake refuses as missing."""
    for export in (PREFIX / "share").glob("*/cmake/*Export.cmake"):
        repaired, count = re.subn(r'"/opt/python/[^"]*"', '""', export.read_text())
        if count:
            export.write_text(repaired)


if __name__ == "__main__":
    try:
        build()
    except InputError as error:
        sys.exit(str(error))
    if IN_CHECKOUT and sys.prefix != sys.base_prefix:
        link_into_venv()
