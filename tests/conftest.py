import os
import re

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import pytest  # noqa: E402
from filelock import FileLock  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

STARTS_PROCESSES = re.compile(r"benchmarks\.(live|franky_sim_rig)|subprocess|\brig\b")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two lanes for `-n 2`, so that no two tests that run in real time compete.

    A file that starts processes is live as a whole, unless it marks which of its tests are.
    """
    texts = {path: path.read_text() for path in {item.path for item in items}}
    whole = {path for path, text in texts.items() if STARTS_PROCESSES.search(text) and "mark.live" not in text}
    for item in items:
        is_live = item.path in whole or item.get_closest_marker("live")
        item.add_marker(pytest.mark.xdist_group("live" if is_live else "computing"))
    # The live lane is the longer, so the other makes their model, and does so first.
    items.sort(key=lambda item: not ("learned" in item.fixturenames and _computes(item)))


def _computes(item):
    return item.get_closest_marker("xdist_group").args == ("computing",)


def pytest_runtest_setup(item):
    if _computes(item) and hasattr(item.config, "workerinput"):
        os.nice(19)


@pytest.fixture(scope="session")
def arm():
    from surehand.robot.arm import Arm
    from surehand.settings import Settings

    return Arm(Settings())


@pytest.fixture(scope="module")
def shared_rig():
    """Not for the whole session, since its physics keeps a core busy."""
    from benchmarks.franky_sim_rig import Rig

    with Rig() as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    shared_rig.restore()
    return shared_rig


@pytest.fixture(scope="session")
def learned(tmp_path_factory, worker_id):
    """The model that the learning tutorial's first command makes of an arm that is 10 ms late. Its bag is beside it.

    The lanes share it.
    """
    from manual import LOOSE, shown

    from surehand.cli import main

    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "learned"
    places = ["--out", str(folder / "model"), "--set", f"record={folder / 'bags'}"]
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "model").exists():
            assert main([*shown("learning.md", "learn"), "--seconds", "10", *LOOSE, *places]) == 0
    return folder / "model"


@pytest.fixture(scope="session")
def unhurried(tmp_path_factory):
    """Settings, with a model for them, of an FR3 whose ticks are long enough to go round on a busy computer."""
    from surehand.learning.pretrain import pretrain
    from surehand.settings import Settings

    model = tmp_path_factory.mktemp("unhurried") / "model"
    changes = {"robot": "fr3", "rate": 20.0, "dead_man": 0.15, "gate.link_timeout": 2.0, "model": str(model)}
    pretrain(Settings().override(changes), model, episodes=(2, 10), steps=100, alpha=0.2)
    return changes
