"""Task files, scene files, settings, models and calibrations: what is read, and how the rest is refused."""

import json
import shutil

import numpy as np
import pytest

from surehand.errors import InputError
from surehand.models.store import load_model, model_folder
from surehand.robot.arm import Arm
from surehand.safety.calibration import load_calibration
from surehand.scene.obstacles import MAX_OBSTACLES, Scene
from surehand.scene.tasks import Task
from surehand.settings import Settings, parse_assignment

GOAL = "goals: [{position: [0.4, 0, 0.4]}]\n"
BALL = "{sphere: {radius: 0.1}, position: [1, 0, 0]}"
PLANNING_SCENE = """
robot_model_name: panda
world:
  collision_objects:
    - id: can
      primitives: [{type: cylinder, dimensions: [0.14, 0.03]}]
      primitive_poses: [{position: [0.6, 0.1, 0.3], orientation: [0, 0, 0, 1]}]
    - id: shelf
      header: {frame_id: panda_link0}
      pose: {position: {x: 1, y: 0, z: 0}, orientation: {x: 0, y: 0, z: 1, w: 0}}
      primitives: [{type: 1, dimensions: [0.1, 0.2, 0.3]}, {type: 2, dimensions: [0.05]}]
      primitive_poses:
        - {position: {x: 0.2, y: 0, z: 0}, orientation: {x: 0, y: 0, z: 0, w: 1}}
        - {position: {x: 0, y: 0, z: 1}, orientation: {x: 0, y: 0, z: 0, w: 1}}
"""


@pytest.fixture
def file(tmp_path):
    def write(content, name="task.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOAL + "timout: 3", "unknown key 'timout'; did you mean 'timeout'"),
        ("goals: [{position: [0.4, .nan, 0.4]}]", r"goals\[0\].position\[1\]: .*finite"),
        ("goals: [{position: [0.4, 0, 0.4], orientation: [0, 0, 0, 0]}]", r"goals\[0\].orientation: a zero quaternion"),
        ("goals: [{joints: [0, 0, 0]}]", r"goals\[0\].joints: expected 7 numbers, got 3"),
        ("goals: [{position: [0,4, 0, 0,4]}]", "expected 3 numbers, got 5"),
        ("goals: [{position: [true, 0, 0.4]}]", "got a boolean"),
        ("goals: [{}]", "give a position"),
        ("goals: []", "goals: .*at least 1"),
        (GOAL + "robot: ur5", "robot: .*'panda' or 'fr3'"),
        (GOAL + "version: 2", "version"),
        (GOAL + f"scene: [{BALL}]\nscene: []", "duplicate key"),
        (
            GOAL + "scene: [{box: {size: [1, 0, 1]}, position: [1, 0, 0]}]",
            r"scene\[0\].box.size\[1\]: .*greater than 0",
        ),
        (GOAL + "scene: [{position: [1, 0, 0]}]", "exactly one of"),
        (GOAL + f"scene: [{', '.join([BALL] * (MAX_OBSTACLES + 1))}]", f"the limit is {MAX_OBSTACLES}"),
        (GOAL + "allowed: [cup]", "no obstacle is named 'cup'"),
        (GOAL + "scene: [{mesh: {file: no.stl}, position: [1, 0, 0]}]", r"scene\[0\].mesh: there is no file"),
        (GOAL + "#" * 300_000, "larger than the limit"),
        ("goals: [", "not valid YAML"),
        ("", "expected keys and values"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_task_is_refused_by_field_and_cause(file, text, message):
    with pytest.raises(InputError, match=f"task.yaml: .*{message}"):
        Task.read(file(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_task_saved_on_windows_reads_the_same(file, encoding):
    saved = "# Tisch für 2\r\ngoals:\r\n  - position: [4e-1, 0, +.4]\r\n".encode(encoding)
    assert Task.read(file(saved)) == Task.read(file(GOAL, "clean.yaml"))


def test_a_planning_scene_is_read_in_both_spellings(file):
    scene = Scene.read(file(PLANNING_SCENE))
    can, board, knob = scene.scene
    assert (can.cylinder.height, can.cylinder.radius, scene.floor) == (0.14, 0.03, False)
    assert (board.name, board.box.size, knob.sphere.radius) == ("shelf/0", (0.1, 0.2, 0.3), 0.05)
    np.testing.assert_allclose([board.position, knob.position], [(0.8, 0, 0), (1, 0, 1)], atol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("panda_link0", "camera", "unknown frame 'camera'"),
        ("cylinder", "cone", "cone"),
        ("id: can", "x: 1", "'id' is missing"),
    ],
)
def test_what_a_planning_scene_cannot_give_is_refused(file, old, new, message):
    with pytest.raises(InputError, match=f"collision_objects.*{message}"):
        Scene.read(file(PLANNING_SCENE.replace(old, new)))


def test_a_mesh_file_is_found_beside_its_scene_and_scaled(file):
    file("v 0 0 0\nv 100 0 0\nv 0 200 0\nf 1 2 3\n", "plate.obj")
    text = "scene: [{mesh: {file: plate.obj, scale: SCALE}, position: [1, 0, 0]}]"
    assert np.max(Scene.read(file(text.replace("SCALE", "0.001"))).scene[0].mesh.vertices) == pytest.approx(0.2)
    with pytest.raises(InputError, match="millimetres"):
        Scene.read(file(text.replace("SCALE", "1")))


def test_settings_are_changed_by_dotted_name():
    changes = dict(map(parse_assignment, ["planner.samples=128", "tool.offset=[0, 0, 0.1]", "commission=true"]))
    settings = Settings().override(changes)
    assert (settings.planner.samples, settings.tool.offset, settings.commission) == (128, (0, 0, 0.1), True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"planner.sampels": 8}, "did you mean 'planner.samples'"),
        ({"gate.margin": 0}, "gate.margin"),
        ({"speed": float("nan")}, "speed"),
        ({"tool.offset": (0, 0, 50)}, "the unit is metres"),
        ({"workspace.upper": (0, 0, -2)}, "lower must be below upper"),
        ({"dead_man": 0.01}, "longer than a tick"),
    ],
)
def test_a_bad_setting_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Settings().override(changes)


def test_joints_are_matched_by_name(arm):
    names, values = [*arm.finger_names, *arm.joint_names[::-1]], [9, 9, 7, 6, 5, 4, 3, 2, 1]
    assert arm.in_joint_order(names, values, "goal").tolist() == [1, 2, 3, 4, 5, 6, 7]
    with pytest.raises(InputError, match="missing panda_joint1"):
        arm.in_joint_order(names[:-1], values[:-1], "goal")
    with pytest.raises(InputError, match="unknown joint 'fr3_joint1'"):
        arm.in_joint_order([*names[:-1], "fr3_joint1"], values, "goal")


@pytest.mark.parametrize("robot", ["panda", "fr3"])
def test_the_shipped_model_and_calibration_belong_together(robot):
    settings = Settings(robot=robot)
    calibration = load_calibration(settings)
    assert (calibration.model, calibration.flaw(settings)) == (load_model(Arm(settings)).hash, "")


def test_a_damaged_or_foreign_model_is_refused_by_name(tmp_path):
    folder = shutil.copytree(model_folder(Settings()), tmp_path / "mine")
    with pytest.raises(InputError, match="mine is for robot panda, not fr3"):
        load_model(Arm(Settings(robot="fr3", model=str(folder))))
    weights = folder / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\0")
    with pytest.raises(InputError, match=r"weights.safetensors is damaged"):
        load_model(Arm(Settings(model=str(folder))))
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match=r"model.json: version"):
        load_model(Arm(Settings(model=str(folder))))
