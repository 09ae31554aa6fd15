"""The cost kernel against Pinocchio, coal and plain numpy, on random inputs."""

from itertools import product

import coal
import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from surehand.kernels import costs, shapes
from surehand.kernels.costs import TERMS, Problem, cost_terms, make_feasible
from surehand.kernels.kinematics import tcp_poses
from surehand.kernels.lanes import WIDTH
from surehand.kernels.rollout import WHOLE
from surehand.kernels.spheres import FOREARM_LINK, MAX_OBSTACLES, SHOULDER_LINKS, nearest_gaps
from surehand.planning.spheres import SphereModel
from surehand.robot.arm import Arm
from surehand.safety.space import FreeSpace
from surehand.scene.obstacles import Scene
from surehand.settings import Settings, Tool

PARTICLES, STEPS, SAMPLES = 2, 3, 64
KINDS = (shapes.BOX, shapes.CYLINDER, shapes.SPHERE, shapes.FLOOR, shapes.FENCE)
FIRST_LINK = {shapes.FLOOR: 2, shapes.FENCE: 7}


class Oracle:
    """The sphere model placed by Pinocchio, without the balls that let the kernel skip."""

    def __init__(self, chosen):
        self.arm = Arm(chosen)
        inscribed = SphereModel(FreeSpace(self.arm, Scene())).inscribed
        self.spheres = inscribed._replace(self_radii=inscribed.radii + np.float32(0.03))
        self.rows = np.setdiff1d(np.arange(len(inscribed.radii)), inscribed.starts)
        self.links = np.searchsorted(inscribed.starts, self.rows) - 1
        self.data = self.arm.model.createData()

    def place(self, q):
        """The centres, and the TCP's pose."""
        pin.forwardKinematics(self.arm.model, self.data, np.array(q, float))
        frames = np.array([frame.homogeneous for frame in self.data.oMi])[self.links]
        centres = np.einsum("nij,nj->ni", frames[:, :3, :3], self.spheres.centres[self.rows]) + frames[:, :3, 3]
        tool = pin.SE3(np.eye(3), np.array(self.arm.settings.tool.offset))
        return centres, (self.data.oMi[7] * self.arm.hand_tcp * tool).homogeneous

    def violations(self, problem, q):
        """The obstacle, self-collision and limit terms."""
        centres, radii, self_radii = self.place(q)[0], self.spheres.radii[self.rows], self.spheres.self_radii[self.rows]
        depth = sum(
            (radii - signed_distance(each, centres))[self.links >= FIRST_LINK.get(each[3, 3], 1)].clip(0).sum()
            for each in problem.obstacles
        )
        overlap = self_radii[:, None] + self_radii - np.linalg.norm(centres[:, None] - centres, axis=2)
        own = overlap[self.links < SHOULDER_LINKS][:, self.links >= FOREARM_LINK].clip(0).sum()
        return np.array([depth, own, np.abs(q - q.clip(*problem.bounds)).sum()])

    def terms(self, problem, states, actions):
        """One sample's unweighted terms, by name."""
        along, tails = [], []
        for particle, step in product(range(PARTICLES), range(STEPS)):
            q, goal = states[particle, step, :7], problem.poses[step]
            tcp = self.place(q)[1]
            turn = Rotation.from_matrix(goal[:, :3].T @ tcp[:3, :3]).magnitude()
            pose = np.linalg.norm(tcp[:3, 3] - goal[:, 3]) + costs.TURN_WEIGHT * 2 * np.sin(turn / 2)
            along.append([pose, np.linalg.norm(q - problem.reference[step]), *self.violations(problem, q)])
        for (q, velocity, _), share in product(states[:, -1].reshape(-1, 3, 7), (0.5, 1.0)):
            stop = velocity * np.abs(velocity / problem.acceleration).max() / 2
            tails.append(self.violations(problem, q + share * stop).sum())
        changes = np.diff(actions, axis=0, prepend=problem.ramp[None]) / (problem.acceleration * problem.period)
        names = ("pose", "joints", "obstacles", "self_collision", "limits")
        return dict(zip(names, np.mean(along, axis=0), strict=True)) | {
            "smoothness": np.mean(changes**2),
            "stopping": np.mean(tails),
            "uncertainty": np.sqrt(states[:, -1, :7].var(axis=0).sum()),
        }


def signed_distance(obstacle, points):
    local, half, kind = (points - obstacle[:3, 3]) @ obstacle[:3, :3], obstacle[3, :3], obstacle[3, 3]
    if kind == shapes.SPHERE:
        return np.linalg.norm(local, axis=1) - half[0]
    if kind in FIRST_LINK:
        return local[:, 2]
    if kind == shapes.CYLINDER:
        local, half = np.c_[np.linalg.norm(local[:, :2], axis=1), local[:, 2]], half[1:]
    outside = np.linalg.norm(local - local.clip(-half, half), axis=1)
    return np.where(outside > 0, outside, -(half - np.abs(local)).min(axis=1))


def random_obstacle(random, kind):
    half = random.uniform(0.05, 0.25, 3)
    half[1] = half[1 if kind == shapes.BOX else 0]
    pose = np.c_[Rotation.random(None, random).as_matrix(), random.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.7])]
    return np.float32([*pose, [*half, kind]])


def thorough(problem):
    """The problem with balls so large that nothing is skipped."""
    radii, self_radii = problem.spheres.radii.copy(), problem.spheres.self_radii.copy()
    radii[problem.spheres.starts[:-1]] = self_radii[problem.spheres.starts[:-1]] = np.inf
    return problem._replace(spheres=problem.spheres._replace(radii=radii, self_radii=self_radii))


def kernel_terms(problem, states, actions):
    terms = np.empty((len(TERMS), actions.shape[-1]), np.float32)
    cost_terms(problem, states, actions, terms, WHOLE)
    return terms


@pytest.fixture(
    scope="module", params=[Settings(), Settings(robot="fr3", tool=Tool(offset=(0.02, 0, 0.1)))], ids=["panda", "fr3"]
)
def oracle(request):
    return Oracle(request.param)


@pytest.fixture(scope="module")
def case(oracle):
    random, arm = np.random.default_rng(0), oracle.arm
    reference = random.uniform(arm.limits.lower, arm.limits.upper, (STEPS, 7))
    problem = Problem(
        spheres=oracle.spheres,
        obstacles=np.array([random_obstacle(random, kind) for kind in KINDS]),
        bounds=np.float32([arm.limits.lower + 0.1, arm.limits.upper - 0.1]),
        acceleration=np.float32(arm.actuator.acceleration),
        period=arm.actuator.period,
        ramp=random.standard_normal(7, np.float32),
        reference=np.float32(reference),
        poses=np.float32([oracle.place(q)[1][:3] for q in reference]),
        weights=np.float32(random.uniform(0.5, 2, len(TERMS))),
    )
    states = random.standard_normal((PARTICLES, STEPS, 21, SAMPLES), np.float32)
    states[:, :, :7] = random.uniform(arm.limits.lower, arm.limits.upper, (PARTICLES, STEPS, SAMPLES, 7)).swapaxes(2, 3)
    return problem, states, random.standard_normal((STEPS, 7, SAMPLES), np.float32)


@pytest.fixture(scope="module")
def expected(oracle, case):
    problem, states, actions = case
    return [oracle.terms(problem, states[..., sample], actions[..., sample]) for sample in range(SAMPLES)]


@pytest.mark.parametrize("term", TERMS)
def test_each_term_matches_numpy(case, expected, term):
    values = np.array([each[term] for each in expected]) * case[0].weights[TERMS.index(term)]
    assert values.any()
    np.testing.assert_allclose(kernel_terms(*case)[TERMS.index(term)], values, rtol=1e-5, atol=1e-5)


def test_the_tcp_is_where_pinocchio_puts_it(case):
    problem, states, actions = case
    on_reference = states.copy()
    on_reference[:, :, :7] = problem.reference[..., None]
    assert kernel_terms(problem, on_reference, actions)[costs.POSE].max() < 5e-6


def test_skipping_far_links_changes_nothing(case):
    """Lanes skip together, so each holds the same sample here."""
    problem, states, actions = case
    alone = kernel_terms(problem, states.repeat(WIDTH, axis=-1), actions.repeat(WIDTH, axis=-1))
    np.testing.assert_array_equal(alone[:, ::WIDTH], kernel_terms(thorough(problem), states, actions))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), speed=st.floats(0.001, 0.3), count=st.integers(0, MAX_OBSTACLES))
def test_remembering_near_obstacles_along_a_path_changes_nothing(case, seed, speed, count):
    random, steps, problem = np.random.default_rng(seed), 30, case[0]
    obstacles = np.array([random_obstacle(random, random.choice(KINDS)) for _ in range(MAX_OBSTACLES)])
    obstacles[:, 3, :3] *= 0.2
    problem = problem._replace(
        obstacles=obstacles[:count], reference=problem.reference.repeat(10, 0), poses=problem.poses.repeat(10, 0)
    )
    heading = speed * (random.normal(size=(21, 1)) + 0.3 * random.normal(size=(PARTICLES, 1, 21, WIDTH)))
    states = np.float32(random.normal(size=(21, 1)) + heading * np.arange(steps)[:, None, None])
    actions = np.zeros((steps, 7, WIDTH), np.float32)
    np.testing.assert_array_equal(*(kernel_terms(each, states, actions) for each in (problem, thorough(problem))))


def test_joints_that_are_not_mounted_at_quarter_turns(case):
    problem, states, actions = case
    chain = problem.spheres.chain.copy()
    chain[2:5, :, :3] = Rotation.from_rotvec([[0.3, 1, 2], [np.pi / 2 + 1e-3, 0, 0], [0, np.pi, 0]]).as_matrix()
    chain[5, :, :3] = [[-1, 0, 0], [0, 0, 1], [0, 1, 0]]
    poses = np.float32(tcp_poses(chain.astype(float), problem.reference.astype(float)))
    on_reference = states.copy()
    on_reference[:, :, :7] = problem.reference[..., None]
    problem = problem._replace(spheres=problem.spheres._replace(chain=chain), poses=poses)
    assert kernel_terms(problem, on_reference, actions)[costs.POSE].max() < 5e-6


def test_a_nan_state_gives_a_nan_cost(case):
    problem, states, actions = case
    states = states.copy()
    states[1, 1, 2, 5] = np.nan
    assert np.flatnonzero(np.isnan(kernel_terms(problem, states, actions).sum(axis=0))).tolist() == [5]


@pytest.mark.parametrize("kind", KINDS)
def test_distances_match_coal(oracle, case, kind):
    obstacle, q = random_obstacle(np.random.default_rng(kind), kind), case[1][0, 0, :7, :WIDTH].copy()
    gaps = np.full((2, len(oracle.spheres.radii), WIDTH), np.inf, np.float32)
    nearest_gaps(oracle.spheres, obstacle[None], q, gaps, np.zeros((1, WIDTH), np.float32))
    x, y, z = obstacle[3, :3].tolist()
    solids = {
        shapes.BOX: coal.Box(2 * x, 2 * y, 2 * z),
        shapes.CYLINDER: coal.Cylinder(x, 2 * z),
        shapes.SPHERE: coal.Sphere(x),
    }
    shape = solids.get(kind, coal.Halfspace(np.array([0.0, 0.0, 1.0]), 0.0))
    pose = coal.Transform3s(obstacle[:3, :3].astype(float), obstacle[:3, 3].astype(float))
    stopped = oracle.links >= FIRST_LINK.get(kind, 1)
    for lane in range(WIDTH):
        distances = [
            coal.distance(
                shape, pose, coal.Sphere(0.01), coal.Transform3s(centre), coal.DistanceRequest(), coal.DistanceResult()
            )
            for centre in oracle.place(q[:, lane])[0][stopped]
        ]
        np.testing.assert_allclose(gaps[0, oracle.rows[stopped], lane] - 0.01, distances, atol=1e-5)


def test_make_feasible_scales_to_the_cap_and_then_to_the_change():
    random = np.random.default_rng(0)
    actions = random.standard_normal((8, 7, SAMPLES), np.float32) * np.geomspace(0.01, 3, SAMPLES, dtype=np.float32)
    ramp, cap, change = np.float32(random.uniform([[-0.1], [1.0], [0.2]], [[0.1], [2.0], [0.4]], (3, 7)))
    expected, previous = [], ramp[:, None]
    for action in actions:
        step = action / np.abs(action / cap[:, None]).max(axis=0).clip(1) - previous
        expected.append(previous := previous + step / np.abs(step / change[:, None]).max(axis=0).clip(1))
    make_feasible(actions, ramp, cap, change)
    np.testing.assert_allclose(actions, expected, atol=1e-5)
