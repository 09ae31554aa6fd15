import json
import shutil
from itertools import islice

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer

from surehand.cli import main
from surehand.errors import InputError
from surehand.learning.csv_log import COLUMNS, read_csv
from surehand.learning.datasets import Data, split
from surehand.learning.evaluate import multipliers
from surehand.learning.excitation import Excitation
from surehand.learning.linear import fit_linear
from surehand.learning.logs import Log, on_ticks
from surehand.models.store import WEIGHTS
from surehand.planning.policies import joint_velocity
from surehand.recording.format import JOINT_STATE, typestore
from surehand.runtime.lockstep import Lockstep
from surehand.scene.obstacles import Scene
from surehand.settings import Settings

NAMES = [f"panda_joint{number}" for number in range(1, 8)]
QUICK = ["--alpha", "0.1", "--window", "0.2"]


def write_csv(path, table):
    np.savetxt(path, table, "%.9f", ",", header=",".join(COLUMNS), comments="")
    return path


def write_bag(path, table, names=NAMES, storage=StoragePlugin.MCAP, topics=("/joint_states", "/arm/command")):
    """Joints go in reverse order, after a finger."""
    store = typestore()
    with Writer(path, version=8, storage_plugin=storage) as writer:
        for topic, columns in zip(topics, (slice(8, 15), slice(15, 22)), strict=True):
            connection = writer.add_connection(topic, JOINT_STATE, typestore=store)
            for row in table:
                stamp = 10**18 + round(row[0] * 1e9)
                time = store.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
                message = store.types[JOINT_STATE](
                    store.types["std_msgs/msg/Header"](time, ""),
                    ["panda_finger_joint1", *names[::-1]],
                    np.r_[0.04, row[1:8][::-1]],
                    np.r_[0.0, row[columns][::-1]],
                    np.empty(0),
                )
                writer.write(connection, stamp, store.serialize_cdr(message, JOINT_STATE))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The bag and the table of an arm that answers late."""
    settings = Settings(source="policy", record=str(tmp_path_factory.mktemp("bags"))).override({"sim.delay": 0.005})
    with Lockstep(settings, Scene()) as stack:
        excitation, rows = Excitation(stack.arm, np.array(settings.start), 0.3, 0), []
        for _ in range(1500):
            state = stack.step().state
            rows.append(np.r_[stack.time, state.position, state.velocity, state.applied])
            stack.planner.policy(joint_velocity(excitation.velocity(state, stack.gate.trust.speed_cap)), stack.time)
    return stack.tape.recorder.folder, np.array(rows)


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    log = write_csv(folder / "first.csv", run[1][:800])
    assert main(["train", str(log), "--out", str(folder / "model"), *QUICK]) == 0
    return folder / "model"


def evaluated(capsys, model, data):
    assert main(["evaluate", str(model), str(data), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def refusal(capsys, *arguments):
    assert main([str(each) for each in arguments]) == 2
    return capsys.readouterr().err


def test_a_trained_model_beats_the_prior_and_is_covered_on_later_data(run, model, tmp_path, capsys):
    report = evaluated(capsys, model, write_csv(tmp_path / "later.csv", run[1][800:]))
    assert report["rmse"] < 0.5 * report["prior_rmse"] and not report["seen_in_training"]
    assert report["adaptive_coverage"] >= report["coverage"] >= 0.8


def test_a_process_trains_and_evaluates_as_an_ensemble_does(run, tmp_path, capsys):
    log = write_csv(tmp_path / "first.csv", run[1][:800])
    assert main(["train", str(log), "--out", str(tmp_path / "gp"), "--kind", "gp", *QUICK]) == 0
    report = evaluated(capsys, tmp_path / "gp", write_csv(tmp_path / "later.csv", run[1][800:]))
    assert report["rmse"] < 0.5 * report["prior_rmse"] and report["adaptive_coverage"] >= 0.8


@pytest.mark.parametrize("storage", StoragePlugin)
def test_anyones_bag_gives_what_the_csv_gives(run, model, tmp_path, capsys, storage):
    table = run[1][800:1100]
    from_csv = evaluated(capsys, model, write_csv(tmp_path / "log.csv", table))
    from_bag = evaluated(capsys, model, write_bag(tmp_path / "bag", table, storage=storage))
    assert from_bag["rmse"] == pytest.approx(from_csv["rmse"], rel=0.01)


def test_training_data_is_known_again_in_another_format(run, model, capsys):
    assert "was trained on some of this data" in refusal(capsys, "calibrate", model, run[0])
    assert evaluated(capsys, model, run[0])["seen_in_training"]


def test_calibrating_on_new_data_writes_a_bound_for_that_alpha(run, model, tmp_path):
    log, out = write_csv(tmp_path / "later.csv", run[1][800:]), tmp_path / "new.json"
    assert main(["calibrate", str(model), str(log), "--alpha", "0.2", "--out", str(out)]) == 0
    calibration = json.loads(out.read_text())
    assert calibration["alpha"] == 0.2 and calibration["context"]["window"] == 0.2 and calibration["moving"]["score"]


def test_too_little_data_is_said_and_leaves_no_folder(run, tmp_path, capsys):
    assert "too little data for α = 0.01" in refusal(capsys, "train", run[0], "--out", tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_damaged_or_mismatched_model_is_refused_by_name(run, model, tmp_path, capsys):
    log = write_csv(tmp_path / "log.csv", run[1][800:900])
    assert "is for rate 50" in refusal(capsys, "evaluate", model, log, "--set", "rate=100")
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / WEIGHTS).write_bytes((copy / WEIGHTS).read_bytes()[:-1])
    assert f"{copy / WEIGHTS} is damaged" in refusal(capsys, "evaluate", copy, log)


def test_a_long_log_is_split_in_time_and_a_repeat_counts_once(run, tmp_path):
    arm, episodes = Data([run[0], write_csv(tmp_path / "same.csv", run[1])]).load(Settings())
    training, held_out = split(arm, episodes)
    assert len(episodes) == 1 and training[-1][-1].tick < held_out[0][0].tick


def test_a_spreadsheets_csv_reads_the_same(run, tmp_path):
    plain = write_csv(tmp_path / "plain.csv", run[1][:50])
    text = plain.read_text().replace(",", ";").replace(".", ",").replace("q", "Q").replace("\n", "\r\n")
    (tmp_path / "saved.csv").write_text(f"My arm;;\r\n\r\n{text};;;\r\n", encoding="utf-8-sig", newline="")
    assert np.array_equal(read_csv(tmp_path / "saved.csv").command, read_csv(plain).command)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table * np.r_[1, [57.3] * 21], "the units are rad"),
        (lambda table: table * np.r_[1000, [1] * 21], "time is in seconds"),
        (lambda table: table[:, [*range(8), 10, 9, 8, *range(11, 22)]], "order of the joints"),
        (lambda table: table[::-1], "line 3: t goes from"),
        (lambda table: table[:1], "fewer than two"),
    ],
)
def test_a_bad_log_names_its_cause(run, tmp_path, spoil, cause):
    with pytest.raises(InputError, match=cause):
        Data([write_csv(tmp_path / "log.csv", spoil(run[1][:600]))]).load(Settings())


def test_a_bad_bag_names_its_cause(run, tmp_path):
    table = run[1][:20]
    with pytest.raises(InputError, match="--robot fr3"):
        Data([write_bag(tmp_path / "a", table, [name.replace("panda", "fr3") for name in NAMES])]).load(Settings())
    unclear = write_bag(tmp_path / "b", table, topics=("/one", "/two"))
    with pytest.raises(InputError, match=r"--command-topic .* /one, /two"):
        Data([unclear]).load(Settings())
    assert len(Data([unclear], command_topic="two").load(Settings())[1][0]) == 20


@pytest.mark.parametrize("rate", [20, 250, 1000])
def test_any_sample_rate_lands_on_the_ticks_and_gaps_stay_gaps(arm, rate):
    time = np.arange(0, 2, 1 / rate)
    time = time[(time < 1.001) | (time > 1.399)]
    position = np.array(arm.settings.start) + 0.1 * np.sin(3 * time)[:, None]
    velocity = np.tile(0.3 * np.cos(3 * time)[:, None], 7)
    states = on_ticks(arm, Log(time, position, velocity, time, velocity))
    assert [state.tick for state in islice(states, 60)] == [*range(51), *range(70, 79)]
    assert all(abs(state.position[0] - 0.1 * np.sin(0.06 * state.tick)) < 1e-6 for state in states)


def test_the_line_finds_a_lag_and_ignores_noise():
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(200, 28)), random.normal(size=(200, 14))
    targets[:, 0] = 0.01 * targets[:, 0] + 2 * inputs[:, 7]
    weights, _ = fit_linear(inputs, targets)
    assert weights[7, 0] == pytest.approx(2, abs=0.01) and not weights[:, 1:].any()


def test_adaptive_coverage_judges_each_window_before_it_learns_from_it():
    assert multipliers(np.array([0.5, 2.0, 9.0, 1.0]), 0.1, 25) == pytest.approx([1, 1, 2.3, 10.35])
