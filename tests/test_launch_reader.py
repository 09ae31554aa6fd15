import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from surehand.errors import InputError
from surehand.launch import workspace
from surehand.launch.graph import Graph
from surehand.launch.reader import Process, read
from surehand.launch.runner import parse_arguments, resolve, supervise
from surehand.paths import SHARE

CONTROL = ["driver", "state_estimator", "safety_gate"]
PLANNING = ["planner", "world_model"]


def processes(name, *arguments):
    return read(SHARE / "launch" / f"{name}.launch.xml", parse_arguments(arguments), {})


def parameters(process, monkeypatch):
    """What rclpy makes of a process's command line."""
    rclpy = pytest.importorskip("rclpy")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    context = rclpy.Context()
    context.init(process.argv, domain_id=100)
    node = rclpy.create_node("probe", context=context, automatically_declare_parameters_from_overrides=True)
    values = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    node.destroy_node()
    context.shutdown()
    return {
        name: value for name, value in values.items() if name not in ("use_sim_time", "start_type_description_service")
    }


@pytest.mark.parametrize(("part", "names"), [("all", CONTROL + PLANNING), ("control", CONTROL), ("planning", PLANNING)])
def test_nodes_argument_picks_a_part_of_the_graph(part, names):
    assert [process.name for process in processes("sim", f"nodes:={part}")] == names


def test_every_node_gets_the_same_arguments_and_environment():
    for process in processes("sim", "namespace:=left/arm"):
        assert process.argv[2:] == ["--ros-args", "-r", "__ns:=/left/arm", "-p", "backend:=pybullet"]
        assert process.env["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert process.env["OMP_NUM_THREADS"] == "1"


def test_only_the_node_that_takes_clouds_keeps_its_freed_memory():
    assert [each.name for each in processes("sim") if "MALLOC_MMAP_MAX_" in each.env] == ["state_estimator"]


@pytest.mark.parametrize("text", ["1.0", "no", "[a]", 'Bob\'s "big" scene #2: é.yaml', "$(var robot)", "a:=b\\n"])
def test_text_stays_text(text, monkeypatch):
    assert parameters(processes("sim", f"scene:={text}")[0], monkeypatch)["scene"] == text


def test_arguments_go_over_the_users_file_and_that_over_the_shipped_one(tmp_path, monkeypatch):
    config = tmp_path / "my settings.yaml"
    config.write_text("/**: {ros__parameters: {speed: 0.1, scene: cell.yaml, source: policy, backend: pybullet}}")
    driver, *_ = processes("hardware", "robot:=fr3", "robot_ip:=127.0.0.1", f"config:={config}", "source:=planner")
    values = parameters(driver, monkeypatch)
    assert (values["speed"], values["scene"], values["source"]) == (0.1, "cell.yaml", "planner")
    assert values["backend"] == "franky"
    assert "dynamics_factor" in values


def test_rehearsal_is_the_hardware_launch_on_loopback(monkeypatch):
    arm, driver, *_ = processes("rehearsal")
    values = parameters(driver, monkeypatch)
    assert arm.argv[-2:] == ["--address", "127.0.0.1"]
    assert (values["robot"], values["hardware.robot_ip"], values["hardware.realtime"]) == ("fr3", "127.0.0.1", False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simm", "did you mean 'sim'"),
        ("sim scen:=a", "did you mean 'scene'"),
        ("sim scene=a", "expected name:=value"),
        ("sim nodes:=contrl", "did you mean 'control'"),
        ("sim namespace:=2arm", "namespace"),
        ("sim config:=missing.yaml", "No such file"),
        ("sim backend:=franky", "sets 'backend' itself"),
        ("hardware robot:=fr3", "robot_ip:= is required"),
        ("hardware robot_ip:=127.0.0.1", "robot:= is required"),
        ("hardware robot:=fr3 robotip:=127.0.0.1", "did you mean 'robot_ip'"),
        ("rehearsal robot_ip:=127.0.0.2", "sets 'robot_ip' itself"),
    ],
)
def test_bad_arguments_are_refused(words, message):
    name, *arguments = words.split()
    with pytest.raises(InputError, match=message):
        resolve(name, arguments)


def test_a_file_of_bare_settings_is_refused(tmp_path):
    (tmp_path / "bare.yaml").write_text("speed: 0.1")
    with pytest.raises(InputError, match="ros__parameters"):
        processes("sim", f"config:={tmp_path / 'bare.yaml'}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<group if="false"><nod/></group>', "did you mean 'node'"),
        ('<let name="a" valu="b"/>', "did you mean 'value'"),
        ('<let name="a"/>', "needs the attribute 'value'"),
        ('<let name="a" value="$(eval 1)"/>', "unknown substitution 'eval'"),
        ('<let name="a" value="$(var)"/>', "takes 1 arguments"),
        ('<let name="a" value="$(var b"/>', "unclosed"),
        ('<group><let name="a" value="b"/></group><let name="c" value="$(var a)"/>', "unknown variable 'a'"),
        ("<group>", "mismatched tag"),
    ],
)
def test_xml_outside_the_subset_is_refused(body, message, tmp_path):
    (tmp_path / "bad.xml").write_text(f"<launch>{body}</launch>")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "bad.xml", {}, {})


def test_resolved_processes_are_built_and_find_the_interfaces():
    pytest.importorskip("rclpy")
    driver, *_ = resolve("sim")
    assert workspace.executable("surehand_ros", "driver").is_file()
    subprocess.run([sys.executable, "-c", "import surehand_msgs.msg, surehand_ros"], env=driver.env, check=True)


def shell(name, script):
    return Process(name, ["sh", "-c", script], dict(os.environ))


def wait_until(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_bad_input_ends_the_launch(capfd):
    assert supervise([shell("driver", "sleep 60"), shell("planner", "echo no such scene >&2; exit 2")]) == 2
    assert "no such scene" in capfd.readouterr().err


def test_a_death_is_reported_and_spares_the_others(capfd):
    assert supervise([shell("driver", "sleep 0.3; echo still here"), shell("planner", "kill -9 $$")]) == 1
    printed = capfd.readouterr()
    assert "still here" in printed.out
    assert "planner ended" in printed.err


def test_single_processes_can_be_frozen_and_restarted():
    with Graph([shell("planner", "exec sleep 60")]) as graph:
        first = psutil.Process(graph.running["planner"].pid)
        graph.send_signal("planner", signal.SIGSTOP)
        wait_until(lambda: first.status() == psutil.STATUS_STOPPED)
        graph.start("planner")
        second = psutil.Process(graph.running["planner"].pid)
        assert not first.is_running()
    assert not second.is_running()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_driver_stops_first_and_nothing_is_left(number, tmp_path):
    traps = {"planner": "echo planner >>order; exit", "driver": "sleep 0.2; echo driver >>order; exit"}
    if number == signal.SIGKILL:
        traps["hung"] = ""
    scripts = {name: f"trap '{trap}' TERM; touch {name}; while :; do sleep 0.05; done" for name, trap in traps.items()}
    code = (
        "import os; from surehand.launch.runner import Process, supervise\n"
        f"exit(supervise(Process(name, ['sh', '-c', text], dict(os.environ)) for name, text in {scripts}.items()))"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as launcher:
        try:
            wait_until(lambda: all((tmp_path / name).exists() for name in scripts))
            children = psutil.Process(launcher.pid).children(recursive=True)
        finally:
            launcher.send_signal(number)
    wait_until(lambda: all(map(has_ended, children)))
    assert (tmp_path / "order").read_text().split() == ["driver", "planner"]
    assert launcher.returncode == (-number if number == signal.SIGKILL else 0)
