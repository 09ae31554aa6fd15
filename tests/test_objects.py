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
