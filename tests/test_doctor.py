"""The doctor, on this install and against franky-sim."""

import subprocess
import sys

import pytest

from benchmarks.franky_sim_rig import Rig, free_address
from surehand import doctor
from surehand.doctor import run_doctor, unmet


def parse(output):
    """Each subject's level and text."""
    lines = (line.split(maxsplit=1) for line in output.splitlines()[:-1])
    return {rest.partition(": ")[0]: (level, rest.partition(": ")[2]) for level, rest in lines}


@pytest.fixture
def examine(capsys):
    def examine(address=None, robot=None):
        code = run_doctor(address, robot)
        findings = parse(capsys.readouterr().out)
        assert code == any(level == "FAIL" for level, _ in findings.values())
        return findings

    return examine


def test_the_install_is_checked_without_an_arm(examine):
    findings = examine()
    for subject in ("Python", "libraries", "panda description", "fr3 description", "rclpy", "franky"):
        assert findings[subject][0] == "ok", findings[subject]
    assert "server version 10" in findings["franky"][1]
    assert {"panda model", "fr3 model", "surehand_msgs"} <= findings.keys()
    assert "connection" not in findings


def test_an_unknown_robot_is_bad_input(capsys):
    assert run_doctor(None, "ur5") == 2
    assert "fr3, panda" in capsys.readouterr().err


def test_requirements_are_compared_by_number():
    assert not unmet("franky-sim==1.0.4") and not unmet("franky-sim>=1") and not unmet("numpy")
    assert "1.0.4" in unmet("franky-sim>=1.0.10")
    assert "1.0.4" in unmet("franky-sim==1.0.3")
    assert "missing" in unmet("surehand-absent>=1")


def test_a_missing_model_fails(examine, tmp_path, monkeypatch):
    (tmp_path / "config" / "models" / "fr3").mkdir(parents=True)
    (tmp_path / "config" / "models" / "fr3" / "model.json").touch()
    (tmp_path / "config" / "robots").symlink_to(doctor.SHARE / "config" / "robots")
    monkeypatch.setattr(doctor, "SHARE", tmp_path)
    findings = examine()
    assert (findings["fr3 model"][0], findings["panda model"][0]) == ("ok", "FAIL")


def test_libraries_that_do_not_load_are_reported():
    script = (
        "import sys; sys.modules.update(franky=None, pybullet=None, rclpy=None);"
        "from surehand.doctor import run_doctor; sys.exit(run_doctor(None, 'fr3'))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    findings = parse(result.stdout)
    assert result.returncode == 1
    assert [findings[subject][0] for subject in ("libraries", "rclpy", "franky")] == ["FAIL", "FAIL", "note"]
    assert "pip install franky-control" in findings["franky"][1]


def test_a_ready_arm_passes_and_does_not_move(rig, examine):
    findings = examine(rig.address, "fr3")
    assert findings["connection"][0] == "ok"
    assert (findings["robot model"], findings["robot mode"]) == (("ok", "fr3"), ("ok", "Idle"))
    assert rig.status()["motions"] == 0


def test_a_plain_kernel_passes_only_for_a_rehearsal(rig, examine, tmp_path, monkeypatch):
    flag = tmp_path / "realtime"
    monkeypatch.setattr(doctor, "REALTIME_FLAG", flag)
    assert examine(rig.address)["real-time kernel"][0] == "note"
    kernel, _ = doctor._realtime("localhost")  # a name could be a real arm
    assert kernel.level == "FAIL" and "PREEMPT_RT" in kernel.text
    flag.write_text("1\n")
    assert examine(rig.address)["real-time kernel"][0] == "ok"


@pytest.mark.parametrize(
    ("fault", "robot", "subject", "remedy"),
    [
        (lambda rig: rig.user_stop(), "fr3", "robot mode", "release"),
        (lambda rig: rig.reflex(), "fr3", "robot mode", "cartesian_reflex"),
        (lambda rig: rig.set_server_version(7), "fr3", "connection", "by-robot-server-version/7/"),
        (lambda rig: None, "panda", "robot model", "robot:=fr3"),
    ],
)
def test_each_fault_of_the_arm_comes_with_its_remedy(rig, examine, fault, robot, subject, remedy):
    fault(rig)
    level, text = examine(rig.address, robot)[subject]
    assert level == "FAIL" and remedy in text


def test_an_absent_arm_fails(examine):
    level, text = examine(free_address())["connection"]
    assert level == "FAIL" and "FCI" in text


def test_an_arm_that_never_answers_fails(examine, monkeypatch):
    monkeypatch.setattr(doctor, "ARM_TIMEOUT", 0.3)
    with Rig() as mute:
        mute.silence()
        level, text = examine(mute.address)["connection"]
    assert level == "FAIL" and "does not answer" in text
