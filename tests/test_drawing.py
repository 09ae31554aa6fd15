"""A drawing against what the stages really did."""

from dataclasses import replace

import numpy as np
import pytest
from visualization_msgs.msg import Marker

from surehand.messages import Reason
from surehand.planning.intent import intent_of
from surehand.robot.tcp import tcp_path
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.scene.world import World
from surehand.settings import Settings
from surehand.viewing.artist import CHEAP, DEAR, Artist
from surehand.viewing.clip import Clip
from surehand_ros.markers import Markers
from surehand_ros.requests import xyz

GOAL = Goal(position=(0.4, 0.35, 0.3))


def drawn(stack, tick):
    artist = Artist(stack.arm)
    artist.intent = intent_of(stack.planner)
    artist.hear(tick.state, tick.verdict, tick.forecast)
    return artist.draw().layers


def test_the_drawn_plan_is_where_the_arm_goes_and_the_drawn_tube_holds_its_stop():
    with Lockstep(Settings(), Scene()) as stack:
        stack.planner.move(GOAL)
        layers = drawn(stack, [stack.step() for _ in range(15)][-1])
        assert layers["route"][0].points[-1] == pytest.approx(GOAL.position, abs=0.002)
        colours = [line.colour for line in layers["rollouts"]]
        assert colours[0] == pytest.approx(CHEAP) and colours[-1] == pytest.approx(DEAR)
        ticks = [stack.step() for _ in range(6)]
        reached = tcp_path(stack.arm, [tick.state.position for tick in ticks[1:]])
        assert np.linalg.norm(reached[-1] - reached[0]) > 0.02
        assert reached == pytest.approx(layers["plan"][0].points[:5], abs=0.003)

        tube = drawn(stack, ticks[-1])["tube"]
        for _ in range(stack.arm.hold - 1):
            stack.step(ticks[-1].verdict.action)
        rest = tcp_path(stack.arm, [[stack.step(np.zeros(7)) for _ in range(30)][-1].state.position])[0]
        assert any(np.linalg.norm(rest - ball.centre) <= ball.radius for ball in tube)


def test_watching_changes_nothing():
    def commands(watch):
        with Lockstep(Settings(), Scene()) as stack:
            stack.on_tick = watch and (lambda _: intent_of(stack.planner))
            stack.planner.move(GOAL)
            return [stack.step().verdict.action for _ in range(25)]

    assert np.array_equal(commands(True), commands(None))


def test_a_veto_is_marked_at_its_link_and_a_broken_forecast_is_left_out():
    scene = Scene.parse({"scene": [{"name": "post", "sphere": {"radius": 0.05}, "position": [0.31, 0.22, 0.56]}]})
    with Lockstep(Settings(), scene) as stack:
        ticks = (stack.step(np.r_[0.02 * step, np.zeros(6)]) for step in range(1, 100))
        tick = next(each for each in ticks if not each.verdict.admitted)
        ball, label = drawn(stack, tick)["veto"]
        assert tick.verdict.reason == Reason.OBSTACLE and "post" in label.text
        assert np.linalg.norm(ball.centre - scene.scene[0].position) < 0.2
        assert not drawn(stack, replace(tick, verdict=replace(tick.verdict, proposed=np.full(7, np.nan))))["tube"]


def test_meshes_movers_held_objects_and_clouds_are_drawn_where_they_are():
    with Lockstep(Settings(), Scene()) as stack:
        tick, artist = [stack.step() for _ in range(50)][-1], Artist(stack.arm)
    artist.hear(tick.state, tick.verdict, tick.forecast)
    clip = Clip(stack.arm)
    empty = np.array(clip.render(artist.draw()))
    sheet = {"vertices": [[0, 0, 0], [0, 0.3, 0], [0, 0, 0.3]], "triangles": [[0, 1, 2]]}
    mover = {"cylinder": {"height": 0.2, "radius": 0.03}, "position": [0.5, 0, 0.2], "velocity": [0, 0.1, 0]}
    held = {"sphere": {"radius": 0.02}, "position": [0, 0, 0.1]}
    artist.world = World.parse({"scene": [{"mesh": sheet, "position": [0.5, 0.2, 0]}, mover], "held": held})
    artist.cloud = np.array([[0, 0.5, 0, 0.02, 0.52, 0.02], [0, 0.6, 0, 0.02, 0.62, 0.02]])
    markers = Markers("base").message(artist.draw()).markers
    mesh, cylinder, ball, voxels = (each for each in markers if each.ns == "scene")
    assert (mesh.type, len(mesh.points)) == (Marker.TRIANGLE_LIST, 6)
    assert xyz(cylinder.pose.position) + xyz(cylinder.scale) == pytest.approx((0.5, 0.1, 0.2, 0.06, 0.06, 0.2))
    assert xyz(ball.pose.position) == pytest.approx(
        tcp_path(stack.arm, [tick.state.position])[0] - [0, 0, 0.1], abs=1e-3
    )
    assert xyz(voxels.points[1]) + xyz(voxels.scale) == pytest.approx((0.01, 0.61, 0.01, 0.02, 0.02, 0.02))
    assert (np.array(clip.render(artist.draw())) != empty).any(axis=2).sum() > 3000
    clip.close()
