"""What released versions have written goes on opening. `stored/` has a short run and its bag from each."""

from pathlib import Path

import pytest

from surehand.recording.reader import read_run
from surehand.report.bag import read_bag
from surehand.report.record import read_folder
from surehand.settings import Settings


@pytest.mark.parametrize("release", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_a_released_run_and_its_bag_open_and_agree(release):
    folder, bag, run = read_folder(release / "run"), read_bag(release / "bag"), read_run(release / "bag")
    assert folder.goals[0].reached and Settings.parse(folder.settings) == run.settings
    assert bag.column("q1")[-len(folder.rows) :] == pytest.approx(folder.column("q1"))
    assert run.scenes[0].allowed == ("can",) and run.states[-1].objects == ()
