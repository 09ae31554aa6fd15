import resource
from collections import Counter

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from benchmarks.live import LiveStack
from surehand.errors import InputError
from surehand.models.store import load_model
from surehand.recording.reader import read_run
from surehand.recording.writer import FILE
from surehand.runtime.lockstep import Lockstep
from surehand.scene.obstacles import Scene
from surehand.settings import Settings

CREEP = np.full(7, 0.02)


def recorded(folder, ticks=20):
    with Lockstep(Settings(record=str(folder), seed=3), Scene()) as stack:
        steps = [stack.step(CREEP) for _ in range(ticks)]
    return stack.tape.recorder, steps


def test_a_bag_gives_back_the_run_with_its_settings_and_model(tmp_path, arm):
    recorder, ticks = recorded(tmp_path)
    run = read_run(recorder.folder)
    assert run.settings == Settings(record=str(tmp_path), seed=3)
    assert run.models == [load_model(arm).hash]
    assert len(run.scenes) == 1
    for tick, state, verdict in zip(ticks, run.states[1:], run.verdicts[1:], strict=True):
        assert np.array_equal(state.position, tick.state.position)
        assert np.array_equal(state.covariance, tick.state.covariance)
        assert (verdict.tick, verdict.reason) == (tick.verdict.tick, tick.verdict.reason)


def test_another_library_reads_the_bag_from_its_own_definitions(tmp_path):
    with AnyReader([recorded(tmp_path)[0].folder]) as reader:
        counts = Counter(type(reader.deserialize(data, each.msgtype)).__name__ for each, _, data in reader.messages())
    assert counts["surehand_msgs__msg__ArmState"] == counts["sensor_msgs__msg__JointState"] == 21


def test_a_second_run_overwrites_nothing(tmp_path):
    assert recorded(tmp_path, 1)[0].folder != recorded(tmp_path, 1)[0].folder


def test_a_bag_cut_at_any_byte_keeps_the_ticks_before_the_cut(tmp_path):
    file = recorded(tmp_path)[0].folder / FILE
    data, counts = file.read_bytes(), []
    for length in range(len(data) // 2, len(data), len(data) // 23):
        file.write_bytes(data[:length])
        counts.append(len(read_run(file).states))
    assert counts == sorted(counts) and counts[0] > 0 and len(set(counts)) > 6


def test_a_disk_that_takes_no_more_ends_the_recording_and_not_the_run(tmp_path):
    with Lockstep(Settings(record=str(tmp_path)), Scene()) as stack:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
        try:
            written = [(stack.step(CREEP).verdict.admitted, stack.tape.recorder.error) for _ in range(60)]
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert all(admitted for admitted, _ in written) and "has ended" in written[-1][1]
    assert len(read_run(stack.tape.recorder.folder).states) > sum(not error for _, error in written) > 5


def test_bad_folders_and_files_are_refused_by_name(tmp_path):
    (tmp_path / "text.mcap").write_text("not a bag at all")
    with pytest.raises(InputError, match=r"text\.mcap: not a readable bag"):
        read_run(tmp_path / "text.mcap")
    with pytest.raises(InputError, match=r"record: .*text\.mcap"):
        recorded(tmp_path / "text.mcap")


def test_a_killed_recorder_leaves_its_bag_and_the_graph_runs_on(tmp_path, arm):
    with LiveStack(arguments=[f"record:={tmp_path}"]) as stack:
        stack.client.wait(lambda: float(stack.diagnostics.get("/recorder", {}).get("rate_hz", 0)) > 0)
        stack.ticks(25)
        stack.graph.kill("recorder")
        assert not stack.ticks(10)[-1].fault and not stack.verdicts[-1].latched
    run = read_run(next(tmp_path.iterdir()))
    assert run.models == [load_model(arm).hash] and len(run.states) > 10 and run.verdicts and run.scenes
