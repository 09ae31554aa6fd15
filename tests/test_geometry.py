"""The exact kernels against Pinocchio and coal."""

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.problems import random_obstacle
from benchmarks.referee import Referee
from surehand.kernels.clearance import LIMIT_CONSTRAINTS, sweep, tightest
from surehand.kernels.kinematics import hand_speeds, solve_ik_batch, tcp_jacobian, tcp_poses
from surehand.robot.arm import Arm
from surehand.robot.hulls import body
from surehand.safety.space import FreeSpace
from surehand.safety.tube import NO_ROOM
from surehand.scene.obstacles import Obstacle, Scene
from surehand.settings import READY, Settings

seeds = st.integers(0, 2**32 - 1)
ARMS = [Arm(Settings(robot=robot)) for robot in ("panda", "fr3")]
arms = st.sampled_from(ARMS)


def anywhere(arm, random):
    return random.uniform(arm.limits.lower, arm.limits.upper)


def distances(space, position, radius=0.0):
    """From each piece to each packed obstacle, margin included."""
    slacks = np.full(space.constraint_count, 10.0)
    tightest(space.packed, position, np.full(7, radius), 0.0, 10.0, slacks)
    return slacks[LIMIT_CONSTRAINTS + len(space.body.pairs) :].reshape(-1, len(space.pieces)) + space.packed.margin


@given(arms, seeds)
def test_kinematics_agree_with_pinocchio(arm, seed):
    random, data = np.random.default_rng(seed), arm.model.createData()
    position, velocity, frame = (
        anywhere(arm, random),
        random.normal(size=7),
        arm.model.getFrameId(f"{arm.name}_hand_tcp"),
    )
    jacobian = pin.computeFrameJacobian(arm.model, data, position, frame, pin.LOCAL_WORLD_ALIGNED)
    pin.framesForwardKinematics(arm.model, data, position)
    np.testing.assert_allclose(tcp_poses(arm.chain, position[None])[0], data.oMf[frame].homogeneous[:3], atol=1e-12)
    np.testing.assert_allclose(tcp_jacobian(arm.chain, position), jacobian, atol=1e-12)
    expected = np.linalg.norm((jacobian @ velocity).reshape(2, 3), axis=1)
    np.testing.assert_allclose(hand_speeds(arm.chain, position, velocity), expected)


@given(arms, seeds)
def test_inverse_kinematics_reaches_any_reachable_pose_inside_the_bounds(arm, seed):
    random, bounds = np.random.default_rng(seed), np.array([arm.limits.lower, arm.limits.upper])
    target, solutions = tcp_poses(arm.chain, anywhere(arm, random)[None]), random.uniform(*bounds, (100, 7))
    errors = solve_ik_batch(arm.chain, bounds, target, True, np.array(READY), np.zeros(100), solutions)
    best = solutions[errors.sum(axis=1).argmin()]
    np.testing.assert_allclose(tcp_poses(arm.chain, best[None]), target, atol=1e-3)
    assert np.array_equal(solutions.clip(*bounds), solutions)


@given(arms, seeds)
def test_the_distance_to_an_obstacle_agrees_with_coal(arm, seed):
    random = np.random.default_rng(seed)
    position = anywhere(arm, random)
    near = tcp_poses(arm.chain, position[None])[0, :, 3] + random.normal(0, 0.2, 3)
    scene = Scene(scene=(random_obstacle(random, near),), floor=False)
    ours, theirs = (
        distances(FreeSpace(arm, scene), position)[0].min(),
        Referee(arm, scene, True, False).clearance(position),
    )
    assert ours == pytest.approx(theirs, abs=2e-5) if theirs > 1e-4 else ours < 1e-4


@given(arms, seeds)
def test_no_self_collision_of_the_meshes_is_missed(arm, seed):
    random, scene = np.random.default_rng(seed), Scene(floor=False)
    space, referee = FreeSpace(arm, scene), Referee(arm, scene)
    folded = [anywhere(arm, random) * [1, 1, 1, 0, 1, 1, 1] + [0, 0, 0, -2.9, 0, 0, 0] for _ in range(15)]
    assert all(space.slack(position)[0] < 0 for position in folded if referee.touches(position))


@given(seeds)
def test_the_distance_to_a_mesh_agrees_with_coal(seed):
    random, arm, position = np.random.default_rng(seed), ARMS[0], np.array(READY)
    corners = random.normal((0.55, 0, 0.5), 0.12, (6, 3))
    mesh = {"vertices": corners.tolist(), "triangles": [(0, 1, 2), (3, 4, 5), (0, 0, 1)]}
    space = FreeSpace(arm, Scene.parse({"scene": [{"mesh": mesh, "position": (0, 0, 0)}], "floor": False}))
    whole = Obstacle.parse({"mesh": mesh | {"triangles": mesh["triangles"][:2]}, "position": (0, 0, 0)})
    theirs = Referee(arm, Scene(scene=(whole,), floor=False), hulls=True, itself=False).clearance(position)
    ours = distances(space, position)[:3].min()
    assert ours == pytest.approx(theirs, abs=2e-5) if theirs > 1e-4 else ours < 1e-4


@given(arms, seeds, st.floats(0.001, 0.3))
def test_a_joint_box_is_never_closer_than_its_bound_says(arm, seed, radius):
    random = np.random.default_rng(seed)
    space = FreeSpace(arm, Scene(scene=(random_obstacle(random, random.uniform(-0.7, 0.7, 3)),)))
    centre = anywhere(arm, random)
    bound = distances(space, centre, radius)
    for _ in range(5):
        inside = distances(space, centre + radius * random.choice([-1, 1], 7))
        assert (inside[bound > 0] >= bound[bound > 0] - 1e-5).all()


@given(seeds)
def test_the_tree_finds_the_nearest_of_many_obstacles(seed):
    random, arm = np.random.default_rng(seed), ARMS[0]
    obstacles = [random_obstacle(random, random.uniform(-1.5, 1.5, 3), size=0.2) for _ in range(40)]
    position = anywhere(arm, random)
    alone = min(FreeSpace(arm, Scene(scene=(each,))).slack(position)[0] for each in obstacles)
    together = FreeSpace(arm, Scene(scene=tuple(obstacles))).slack(position)[0]
    assert together == pytest.approx(alone, abs=1e-5) if alone > 0 else together <= 0


def test_a_sweep_finds_a_wire_between_two_clear_rows(arm):
    wire = Obstacle.parse({"name": "wire", "cylinder": {"height": 1, "radius": 0.0002}, "position": (0.31, 0, 0.5)})
    space, path = FreeSpace(arm, Scene(scene=(wire,))), np.add(READY, [[-1, *[0] * 6], [1, *[0] * 6]])
    assert min(space.slack(end)[0] for end in path) > 0.01
    assert "wire" in space.describe(*sweep(space.packed, path, np.zeros((2, 7)), NO_ROOM)).detail


def test_closed_fingers_hit_what_open_ones_straddle(arm):
    tcp = tcp_poses(arm.chain, np.array([READY]))[0, :, 3]
    space = FreeSpace(arm, Scene.parse({"scene": [{"sphere": {"radius": 0.01}, "position": tcp.tolist()}]}))
    assert space.slack(np.array(READY))[0] > 0.015
    assert space.but(fingers=(0.0, 0.0)).slack(np.array(READY))[0] < 0


@pytest.mark.parametrize("shape", [{"sphere": {"radius": 0.03}}, {"cylinder": {"height": 0.1, "radius": 0.03}}])
def test_a_held_round_object_lies_inside_its_hull(arm, shape):
    held = Obstacle.parse({"name": "it", "mass": 0.1, "position": (0, 0, 0), **shape})
    vertices = (body(arm, (0.06, 0.06), held).pieces[-1].vertices - arm.hand_tcp.translation) @ arm.hand_tcp.rotation
    directions = np.random.default_rng(0).normal(size=(500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    reach = 0.03 if held.sphere else 0.03 * np.hypot(*directions[:, :2].T) + 0.05 * np.abs(directions[:, 2])
    excess = (directions @ vertices.T).max(axis=1) - reach
    assert excess.min() >= -1e-9
    assert excess.max() < 0.0015


@given(seeds)
def test_a_moving_obstacle_stays_inside_its_swept_box(seed):
    random, arm = np.random.default_rng(seed), ARMS[0]
    still, velocity = random_obstacle(random, random.uniform(-1, 1, 3)), random.uniform(-0.5, 0.5, 3)
    swept = FreeSpace(arm, Scene(scene=(still.model_copy(update={"velocity": tuple(velocity)}),))).but(time=1.0)
    later = still.model_copy(update={"position": tuple(still.position + velocity * random.uniform(1, 1.5))})
    position = anywhere(arm, random)
    assert (
        distances(swept, position)[-1].min()
        <= max(distances(FreeSpace(arm, Scene(scene=(later,))), position)[0].min(), 0) + 1e-5
    )
