"""Pushing, with a model that is learned here from half a minute of play."""

import json
import math
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from surehand_msgs.srv import LoadModel

from benchmarks.live import LiveStack
from surehand.cli import main
from surehand.errors import ErrorCode, InputError
from surehand.messages import Reason
from surehand.models.pushed import STRIDE, Placing
from surehand.models.pushed_store import load_object_models
from surehand.paths import SHARE
from surehand.planning.pilot import at_rest
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import Settings
from surehand_ros import topics
from surehand_ros.client import SurehandError, box, checked, pose

SCENE = SHARE / "sim/scenes/block.yaml"
(BLOCK,) = Scene.read(SCENE).scene
AHEAD = Goal(object="block", position=(0.5, 0.2, 0.025))
ABOVE = (0.0, 0.1, 0.0, -2.3, 0.0, 2.4, 0.785)  # a start near the block, to save time


def obstacle(name, size, position):
    return Obstacle.parse({"name": name, "box": {"size": size}, "position": position})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects") / "block"
    assert main(["learn", "--push", "block", "--set", f"scene={SCENE}", "--seconds", "32", "--out", str(folder)]) == 0
    return folder


@contextmanager
def table(model, *others, allowed=("block",), **changes):
    scene = Scene(scene=(BLOCK.model_copy(update=changes), *others), allowed=allowed)
    with Lockstep(Settings(start=ABOVE, object_models=str(model or "")), scene) as stack:
        yield stack


def begin_pushing(stack):
    """Returns once the block is moving."""
    stack.grip(0.0)
    move = stack.planner.move(AHEAD)
    while stack.backend.pose_of("block")[1] < 0.02:
        assert move.outcome is None
        stack.step()
    return move


def test_play_teaches_that_the_block_is_pushed_and_not_pulled(model):
    learned = load_object_models(Settings(), model)["block"].model
    touching, apart = (Placing(0j, 1 + 0j, np.full(1, -0.05 - gap + 0j), 1 + 0j) for gap in (0.008, 0.024))
    pushed, missed = (learned.step(each, np.full(1, STRIDE + 0j))[0].centre[0] for each in (touching, apart))
    assert abs(pushed - STRIDE) < 0.004 and abs(missed) < pushed.real / 2


def test_the_example_task_goes_round_the_post(model, tmp_path):
    task = SHARE / "sim/tasks/push_the_block.yaml"
    assert main(["run", str(task), "--out", str(tmp_path)]) == 2 and not any(tmp_path.iterdir())
    assert main(["run", str(task), "--out", str(tmp_path), "--set", f"object_models={model.parent}"]) == 0
    summary = json.loads((tmp_path / task.stem / "summary.json").read_text())
    assert summary["goals"][0]["error"]["position"] <= 0.01 and summary["veto_rate"] < 0.01


def test_bad_goals_are_refused_by_cause_and_nothing_moves(model):
    crate = obstacle("crate", (0.1, 0.1, 0.1), (0.4, -0.25, 0.05))
    with table(model, crate) as stack:
        for goal, code, cause in (
            ({"object": "blok"}, ErrorCode.INVALID_INPUT, "did you mean 'block'"),
            ({"object": "crate"}, ErrorCode.INVALID_INPUT, "is fixed"),
            ({"position": (1.1, 0, 0.025)}, ErrorCode.UNREACHABLE, "out of reach"),
            ({"position": (0.5, 0.2, 0.3)}, ErrorCode.UNREACHABLE, "z is 0.3"),
            ({"position": (0.4, -0.16, 0.025)}, ErrorCode.GOAL_IN_COLLISION, "'crate'"),
        ):
            outcome = stack.move_to(AHEAD.model_copy(update=goal)).outcome
            assert outcome.code == code and cause in outcome.message
        assert stack.planner.state.hand.width > 0.07 and np.allclose(stack.backend.position, ABOVE, atol=1e-4)
        assert stack.finish(stack.planner.move(AHEAD)).outcome.code == ErrorCode.FINGERS_OPEN
    with pytest.raises(InputError, match="an object takes only"):
        Goal.parse({"object": "block", "position": (0.5, 0, 0), "orientation": (0, 0, 0, 1)})


def test_an_object_that_cannot_be_pushed_there_is_refused(model):
    wider = obstacle("", (0.2, 0.07, 0.05), (0, 0, 0)).box
    plinth = obstacle("plinth", (0.3, 0.3, 0.1), (0.5, 0, 0.05))
    wall = obstacle("wall", (3, 0.01, 0.03), (2, 0.1, 0.015)), obstacle("more", (0.3, 0.01, 0.03), (0.33, 0.1, 0.015))
    for setting, code, cause in (
        (table(None), ErrorCode.NO_MODEL, "surehand learn --push block"),
        (table(model, box=wider), ErrorCode.NO_MODEL, "another shape"),
        (table(model, allowed=()), ErrorCode.INVALID_INPUT, "allowed"),
        (table(model, tracked=False), ErrorCode.INVALID_INPUT, "tracked"),
        (table(model, *wall), ErrorCode.NO_ROUTE, "wide enough"),
        (table(model, plinth, position=(0.5, 0, 0.125)), ErrorCode.GOAL_IN_COLLISION, "edge of what it stands on"),
    ):
        with setting as stack:
            height = stack.planner.space.world.find("block", "").position[2]
            outcome = stack.move_to(AHEAD.model_copy(update={"position": (0.5, 0.2, height)})).outcome
            assert outcome.code == code and cause in outcome.message


@pytest.mark.parametrize("file", ["weights.safetensors", "object.json"])
def test_a_damaged_model_is_refused_by_name(model, tmp_path, file):
    path = shutil.copytree(model, tmp_path / "block") / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=str(path)):
        load_object_models(Settings(object_models=str(tmp_path)))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda now, held: None, "no usable pose has come on scene/objects/block for 1 s"),
        (lambda now, held: now * math.nan, "position[0]"),
        (lambda now, held: held, "frozen"),
    ],
    ids=["silent", "nan", "frozen"],
)
def test_a_failing_tracker_stops_the_push(model, fault, cause):
    with table(model) as stack:
        move, tracker = begin_pushing(stack), stack.backend.tracker
        arrivals, before = tracker.arrivals, stack.backend.pose_of("block")
        tracker.arrivals = lambda time: [
            (name, seen, age) for name, now, age in arrivals(time) if (seen := fault(now, before)) is not None
        ]
        assert stack.finish(move).outcome.code == ErrorCode.OBJECT_LOST and cause in move.outcome.message
        assert at_rest(stack.planner.state) and stack.backend.pose_of("block")[1] < before[1] + 0.04


def test_an_object_that_jumps_far_away_is_not_mapped(model, monkeypatch):
    with table(model) as stack:
        move, mapped = begin_pushing(stack), []
        monkeypatch.setattr("surehand.planning.pushing.push.MAP_PERIOD", stack.arm.settings.period)
        monkeypatch.setattr("surehand.planning.pushing.push.Ground", lambda *arguments: mapped.append(arguments))
        stack.edit_scene(put=[BLOCK.model_copy(update={"position": (90.0, 90.0, 0.025)})])
        state = stack.planner.state
        far = replace(state.objects[0], pose=np.array([90, 90, 0.025, 0, 0, 0, 1]), jumps=1)
        stack.planner.propose(replace(state, objects=(far,)), stack.time)
        assert not mapped and stack.finish(move).outcome.code != ErrorCode.SUCCESS


def test_a_push_is_canceled_and_resumed_and_heeds_a_new_obstacle(model):
    with table(model) as stack:
        stack.planner.cancel(move := begin_pushing(stack))
        assert stack.finish(move).outcome.code == ErrorCode.CANCELED and at_rest(stack.planner.state)
        move = stack.planner.move(AHEAD)
        while stack.backend.pose_of("block")[1] < 0.05:
            stack.step()
        stack.edit_scene(put=[obstacle("crate", (0.1, 0.1, 0.04), (0.5, 0.24, 0.02))])
        assert stack.finish(move).outcome.code == ErrorCode.GOAL_IN_COLLISION and "'crate'" in move.outcome.message
        assert stack.backend.pose_of("block")[1] < 0.11


def test_a_push_of_another_object_takes_over_and_leaves_the_first_alone(model):
    twin = BLOCK.model_copy(update={"name": "twin", "position": (0.35, 0.2, 0.025)})
    with table(model, twin, allowed=("block", "twin")) as stack:
        stack.planner.object_models["twin"] = stack.planner.object_models["block"]
        first, left_at = begin_pushing(stack), stack.backend.pose_of("block")
        assert stack.move_to(Goal(object="twin", position=(0.35, 0.28, 0.025))).outcome.code == ErrorCode.SUCCESS
        assert stack.backend.pose_of("twin")[:2] == pytest.approx((0.35, 0.28), abs=0.012)
        assert first.outcome.code == ErrorCode.PREEMPTED
        assert stack.backend.pose_of("block")[:2] == pytest.approx(left_at[:2], abs=0.01)


def test_the_hand_backs_off_an_object_that_will_not_move(model):
    with table(model, mass=100.0) as stack:
        outcome = stack.move_to(AHEAD).outcome
        assert outcome.code == ErrorCode.NO_ROUTE and "stuck" in outcome.message and not stack.backend.is_pressing()


def test_a_blow_during_a_push_latches_the_gate(model):
    with table(model) as stack:
        move = begin_pushing(stack)
        stack.backend.push[1] = 80.0
        assert stack.finish(move).outcome.code == ErrorCode.STOPPED and stack.gate.latch.reason == Reason.CONTACT


@pytest.mark.live
def test_the_live_graph_pushes_and_refuses_bad_poses(model):
    settings = {"gate.link_timeout": 2.0, "tracker.timeout": 3.0, "start": ABOVE}
    with LiveStack(settings=settings) as stack:
        client, feedback, poses = stack.client, [], []
        client.update_scene(box("block", BLOCK.box.size, BLOCK.position, mass=0.3, tracked=True), allow=["block"])
        client.node.create_subscription(PoseStamped, "scene/objects/block", lambda each: poses.append(each), 1)
        with pytest.raises(SurehandError, match="NO_MODEL"):
            client.push("block", (0.5, 0.1, 0.025))
        checked(client.call(LoadModel, "planner/load_object_models", folder=str(model)))
        result = client.push("block", (0.5, 0.1, 0.025), 600, feedback.append, position_tolerance=0.015)
        assert result.position_error <= 0.015 and feedback[0].progress < feedback[-1].progress
        assert math.hypot(poses[-1].pose.position.x - 0.5, poses[-1].pose.position.y - 0.1) < 0.02

        foreign, tracker = pose((0, 0, 1)), client.node.create_publisher(PoseStamped, topics.OBJECTS + "block", 1)
        foreign.header.frame_id = "camera"
        refusal = "scene/objects/block: pose.header.frame_id: unknown frame 'camera'"
        client.wait(lambda: tracker.publish(foreign) or refusal in stack.log, "the refusal")
        foreign.header.frame_id, foreign.header.stamp.sec = "", -1
        client.wait(lambda: tracker.publish(foreign) or "block: header.stamp: it is" in stack.log, "the refusal")
