"""Tracked objects: the filter, the simulator's side, and what the gate and the hand make of them."""

import math

import numpy as np
import pinocchio as pin
import pytest

from surehand.errors import ErrorCode, InputError
from surehand.estimation.objects import CONFIRMATIONS, ObjectFilter, Sighting
from surehand.recording.reader import read_run
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import MAX_TRACKED, Obstacle, Scene
from surehand.scene.world import World
from surehand.settings import READY, Settings
from surehand.viewing.artist import Artist

HOME, LEVEL, DOWN = (0.5, 0.0, 0.02), (0, 0, 0, 1), (1, 0, 0, 0)
CUBE = {"name": "part", "box": {"size": (0.04, 0.04, 0.04)}, "position": HOME, "mass": 0.2, "tracked": True}


class Watch:
    def __init__(self, arm, **shape):
        self.filter, self.time = ObjectFilter(arm), 0.0
        self.filter.set_scene(Scene.parse({"scene": [CUBE | shape]}))

    def see(self, position, orientation=LEVEL, age=0.0):
        self.time += 0.04
        self.filter.advance(self.time, np.array(READY))
        self.filter.see("part", Sighting.parse({"position": position, "orientation": orientation, "age": age}))
        return self.filter.states[0]


def test_noise_is_averaged_and_a_pose_is_dated_by_its_age(arm):
    watch, random = Watch(arm), np.random.default_rng(0)
    assert watch.filter.states[0].time == -math.inf
    states = [watch.see(HOME + random.normal(0, 0.002, 3), age=0.1) for _ in range(100)]
    assert np.std([state.pose[:3] - HOME for state in states[10:]]) < 0.0012
    assert states[-1].time == pytest.approx(watch.time - 0.1)
    assert watch.see((0.505, 0, 0.02), age=0.5) is states[-1]  # out of order


@pytest.mark.parametrize("jump", [((0.6, 0, 0.02), LEVEL), (HOME, (0, 0, 1, 1))], ids=["shifted", "turned"])
def test_a_jump_is_believed_only_if_it_lasts(arm, jump):
    watch = Watch(arm)
    for _ in range(CONFIRMATIONS):
        before, doubted = watch.see(HOME), watch.see(*jump)
        assert np.array_equal(doubted.pose, before.pose) and doubted.time == before.time and "jump" in doubted.flaw
    believed = [watch.see(*jump) for _ in range(CONFIRMATIONS - 1)][-1]
    assert believed.jumps == 1 and not believed.flaw and not np.allclose(believed.pose, before.pose, atol=0.05)


def test_an_object_that_the_scene_turns_starts_again(arm):
    watch = Watch(arm)
    seen = watch.see(HOME)
    watch.filter.set_scene(Scene.parse({"scene": [CUBE]}))
    assert watch.filter.states[0] is seen
    watch.filter.set_scene(Scene.parse({"scene": [CUBE | {"orientation": (0, 0, 1, 0)}]}))
    assert watch.filter.states[0].time == -math.inf and watch.filter.states[0].pose[5] == 1


def test_a_cylinder_may_be_seen_with_any_spin(arm):
    watch = Watch(arm, box=None, cylinder={"height": 0.04, "radius": 0.03})
    states = [watch.see(HOME, (0, 0, math.sin(turn), math.cos(turn))) for turn in range(6)]
    assert all(not state.flaw and np.allclose(state.pose[3:], LEVEL) for state in states)


@pytest.mark.parametrize(
    ("pose", "cause"),
    [
        ({"position": (math.nan, 0, 0)}, r"position\[0\]"),
        ({"position": HOME, "orientation": (0, 0, 0, 0)}, "zero quaternion"),
        ({"position": HOME, "age": 30.0}, "30 s old"),
        ({"position": HOME, "age": -30.0}, "30 s ahead"),
    ],
)
def test_an_unusable_pose_is_refused_by_field(arm, pose, cause):
    with pytest.raises(InputError, match=cause):
        Watch(arm).see(**pose)


@pytest.mark.parametrize(
    ("changes", "cause"), [({"name": "a part"}, "topic"), ({"mass": 0, "velocity": (0, 0.1, 0)}, "nor moving")]
)
def test_what_cannot_be_tracked_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        Scene.parse({"scene": [CUBE | changes]})


def test_no_clock_is_blamed_before_the_first_tick(arm):
    watch = Watch(arm)
    watch.filter.see("part", Sighting(position=HOME, orientation=LEVEL, age=-1e4))
    assert watch.filter.states[0].time == -math.inf


def test_a_held_object_keeps_its_place_among_the_tracked():
    parts = [Obstacle.parse(CUBE | {"name": f"part{index}"}) for index in range(MAX_TRACKED + 1)]
    world = World.of(Scene(scene=parts[1:])).picked_up("part1", pin.SE3.Identity())
    with pytest.raises(InputError, match="9 tracked objects"):
        world.edited(0.0, put=parts[:1])


def test_the_stack_takes_an_object_where_it_is_seen_and_records_that(tmp_path):
    """The scene has it in the air, and it falls."""
    scene = Scene.parse({"scene": [CUBE | {"position": (0.5, 0, 0.2)}]})
    with Lockstep(Settings(record=str(tmp_path)), scene) as stack:
        for _ in range(40):
            stack.step()
        assert stack.gate.scene.space.poses["part"][:3] == pytest.approx(HOME, abs=0.004)
        refusal = stack.move_to(Goal(position=(0.5, 0.04, 0.03), orientation=DOWN)).outcome
        assert refusal.code == ErrorCode.GOAL_IN_COLLISION and "'part'" in refusal.message
        stack.move_to(Goal(position=HOME, orientation=DOWN, approach=0.06))
        assert stack.grip(0.0, 30.0).held == "part"
        assert np.linalg.norm(stack.gate.scene.world.held.position) < 0.005
    (seen,) = read_run(next(tmp_path.iterdir())).states[40].objects
    assert seen.name == "part" and seen.pose[:3] == pytest.approx(HOME, abs=0.004)


@pytest.mark.parametrize(("offset", "stays"), [(0.0, True), (0.8, False)])
def test_the_simulator_shifts_the_centre_of_mass_and_not_the_shape(offset, stays):
    ledge = {"name": "ledge", "box": {"size": (0.1, 0.1, 0.1)}, "position": (0.457, 0, 0.05)}
    scene = Scene.parse({"scene": [ledge, CUBE | {"position": (0.5, 0, 0.12)}]})
    with Lockstep(Settings().override({"sim.mass_offset": (offset, 0, 0)}), scene) as stack:
        assert stack.backend.pose_of("part")[:3] == pytest.approx((0.5, 0, 0.12), abs=1e-6)
        stack.backend.read(0.6)
        assert (stack.backend.pose_of("part")[2] > 0.11) == stays


@pytest.mark.parametrize("required", [False, True])
def test_a_silent_tracker_is_reported_and_stops_the_arm_if_it_is_required(required):
    cause, nudge = "no usable pose has come on scene/objects/part for 1 s", np.full(7, 0.01)
    with Lockstep(Settings(tracker={"required": required}), Scene.parse({"scene": [CUBE]})) as stack:
        assert stack.step(nudge).verdict.admitted != required  # no pose has come yet
        assert stack.move_to(Goal(joints=(0.2, *READY[1:]))).outcome.code == ErrorCode.SUCCESS
        assert not stack.gate.scene.lost_object(stack.gate.state)

        stack.backend.tracker.arrivals = lambda time: []
        outcome = stack.move_to(Goal(joints=(0.7, *READY[1:]), speed_scale=0.15)).outcome
        assert (outcome.code, cause in outcome.message) == (ErrorCode.VETOED * required, required)
        assert stack.gate.scene.lost_object(stack.gate.state) == cause
        artist, tick = Artist(stack.arm), stack.step()
        artist.world = stack.gate.scene.world
        artist.hear(tick.state, tick.verdict, tick.forecast)
        assert " ".join(artist.draw().layers["gate"][0].text.split()).count(cause) == 1

        stack.edit_scene(put=[Obstacle.parse(CUBE | {"tracked": False})])
        assert stack.step(nudge).verdict.admitted


def test_a_route_is_checked_again_when_an_object_moves_and_not_for_noise():
    """The object is 25 cm beside the hand's way, and then is put into it."""
    post = CUBE | {"box": {"size": (0.1, 0.1, 0.55)}, "position": (0.25, 0.5, 0.275)}
    with Lockstep(Settings(), Scene.parse({"scene": [post]})) as stack:
        for _ in range(20):
            stack.step()
        move, checked = stack.planner.move(Goal(joints=(2.0, *READY[1:]), speed_scale=0.1)), []
        for _ in range(50):
            stack.step()
            checked.append(move.checked_space)
        assert len(set(checked)) == 1

        stack.backend.set_world(World.parse({"scene": [post | {"position": (0.05, 0.33, 0.275)}]}))
        for _ in range(20):
            stack.step()
        assert "'part'" in move.hindrance and stack.backend.position[0] < 0.4
