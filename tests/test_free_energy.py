import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from benchmarks.referee import Referee
from surehand.errors import InputError
from surehand.kernels.lanes import WIDTH
from surehand.kernels.load import weight_regressors
from surehand.learning.commission import require_motion
from surehand.learning.explore import explorations
from surehand.learning.explorer import Explorer
from surehand.learning.learn import SimulatedStack, lasting, surveyed
from surehand.messages import ArmState
from surehand.models.ensemble import Networks, WorldModel, pack
from surehand.planning.free_energy import Doubt, expected_free_energy, information_gain, salience
from surehand.planning.optimizers import Optimizer
from surehand.runtime.lockstep import Lockstep
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings
from surehand.studies.exploring import WATCHED_TIME, identification

SLOPES = np.array([-1.0, 1.0])  # of two members that each believe the change to be slope × action


def doubt_of(actions, noise):
    """For (steps, WIDTH) actions, through the real kernel."""
    weights = np.zeros((2, 2, 2), np.float32)
    weights[:, 1, 0] = SLOPES
    networks = Networks([(weights, np.tile([0.0, -60.0], (2, 1)))], np.array([[noise], [2 * noise]]))
    return Doubt.along(pack(networks, None), 2, np.zeros_like(actions)[:, None], actions[:, None])


@given(st.integers(0, 2**32 - 1))
def test_salience_is_the_fall_in_the_entropy_of_a_kalman_update(seed):
    random = np.random.default_rng(seed)
    root, regressors = random.normal(size=(4, 4)), random.normal(size=(6, 4))
    prior = root @ root.T + 0.1 * np.eye(4)
    posterior = np.linalg.inv(np.linalg.inv(prior) + regressors.T @ regressors)
    fall = multivariate_normal(cov=prior).entropy() - multivariate_normal(cov=posterior).entropy()
    assert salience(regressors[None], prior)[0] == pytest.approx(fall)
    assert salience(regressors[None], 0 * prior)[0] == 0


def test_novelty_has_its_closed_form_and_counts_a_repeat_once():
    actions = np.tile(np.linspace(0, 2, WIDTH, dtype=np.float32), (3, 1))
    doubt = doubt_of(actions, noise=0.25)
    assert doubt.novelty == pytest.approx(0.5 * np.log1p(3 * actions[0] ** 2 / 0.25), rel=1e-4)
    assert doubt.bonus(2.0) == pytest.approx(2 * 3 * 0.5 * np.log1p(actions[0] ** 2 / 0.25), rel=1e-4)


def test_noise_earns_nothing():
    actions = np.ones((1, WIDTH), np.float32)
    assert doubt_of(actions, 1.0).novelty[0] < doubt_of(actions, 0.1).novelty[0]
    assert doubt_of(0 * actions, 100.0).novelty == pytest.approx(0)
    assert information_gain(np.zeros((3, 5))) == 0


@pytest.mark.parametrize(
    ("sharpness", "informed", "best"),
    [
        (0.0, True, 2.0),  # experimental design: the largest experiment that is allowed
        (3.0, False, 0.5),  # expected utility: the goal
        (0.5, True, 1.0),  # where the gradients of (a − ½)² / 2 and of log(1 + a²) / 2 cancel
    ],
)
def test_the_minimum_is_where_theory_puts_it(sharpness, informed, best):
    def cost(batch):
        actions = batch.clip(0, 2, out=batch)[:, 0]
        information = informed * doubt_of(actions, 1.0).novelty
        return expected_free_energy((actions[0] - 0.5) ** 2, sharpness, information)

    one = np.ones((1, 1))
    found = Optimizer("cem", 1, 32, 12).minimise(cost, 0.2 * one, one, one[..., None]).best
    assert found.item() == pytest.approx(best, abs=0.03)


def test_the_load_regressors_are_pinocchios_gravity(arm):
    position, centre = np.random.default_rng(0).uniform(-2, 2, 7), np.array([0.03, -0.05, 0.08])
    load = arm.point_load(1.5, centre)
    torque = -pin.computeGeneralizedGravity(load, load.createData(), position)
    assert weight_regressors(arm.chain, position[None])[0] @ (1.5 * np.r_[1, centre]) == pytest.approx(torque)


def test_the_belief_follows_a_load_that_changes():
    with Lockstep(Settings().override({"sim.payload": 1.0}), Scene()) as stack:
        for mass in (1.0, 0.2):
            stack.backend.set_payload(mass)
            state = [stack.step() for _ in range(75)][-1].state
            assert state.load[0] == pytest.approx(mass, abs=0.05)
    mass, *_, along_gravity = np.sqrt(state.load_covariance[::5])
    assert mass < 0.1 and along_gravity > 0.09


def test_exploring_finds_a_load_that_going_straight_does_not():
    (straight, _, _), (exploring, strayed, reached) = (identification(100, explore) for explore in (False, True))
    assert straight == WATCHED_TIME and exploring < 4 and reached and 0.1 < strayed < 0.9


def test_only_a_goal_that_asks_explores_and_the_terms_are_reported():
    with Lockstep(Settings(), Scene()) as stack:
        planner, state = stack.planner, stack.step().state
        terms = [
            planner.query.plan(Goal(joints=READY, **options), state, planner.space).cost_terms
            for options in ({}, {"explore": 1})
        ]
        assert "novelty" not in terms[0] and terms[1]["novelty"] < 0 and terms[1]["salience"] < 0
        known = planner.query.plan(Goal(joints=READY, explore=1), ArmState.at_rest(state.position), planner.space)
        assert known.cost_terms["salience"] == 0
        planner.query.search.tune(Settings().override({"planner.bonus": 2}).planner)
        terms = planner.query.plan(Goal(joints=READY, explore=1), state, planner.space).cost_terms
        assert terms["bonus"] < 0 and "salience" not in terms
    with pytest.raises(InputError, match="explore leaves the route"):
        Goal.parse({"position": (0.4, 0, 0.4), "linear": True, "explore": 1})


def test_a_flat_preference_explores_clear_of_the_scene_and_then_arrives():
    walls = [{"name": f"wall {y}", "box": {"size": (0.6, 0.02, 1)}, "position": (0.5, y, 0.5)} for y in (-0.2, 0.2)]
    scene = Scene.parse({"scene": walls})
    with Lockstep(Settings(), scene) as stack:
        referee, ticks = Referee(stack.arm, scene), []
        stack.on_tick = ticks.append
        assert stack.move_to(Goal(joints=READY, explore=3, sharpness=0)).outcome.code == 0
    assert min(referee.clearance(tick.state.position) for tick in ticks) > 0.001
    assert np.ptp([tick.state.position for tick in ticks], axis=0).max() > 0.3


def test_exploring_keeps_off_what_the_hand_is_allowed_to_touch():
    start = (0.0, 0.1, 0.0, -2.3, 0.0, 2.4, 0.785)
    posts = [
        {"name": name, "box": {"size": (0.05, 0.05, 0.3)}, "position": (0.5, y, 0.15), "mass": 0.3}
        for name, y in (("left", 0.18), ("right", -0.18))
    ]
    with Lockstep(Settings(start=start, seed=1), Scene.parse({"scene": posts, "allowed": ["left", "right"]})) as stack:
        assert stack.move_to(Goal(joints=start, explore=3)).outcome.code == 0
        for post in posts:
            assert stack.backend.pose_of(post["name"])[:3] == pytest.approx(post["position"], abs=1e-3)


def test_the_explorer_keeps_to_its_box_at_full_speed(arm):
    with SimulatedStack(arm.settings, WorldModel.prior(arm)) as stack:
        ground = surveyed(stack, stack.space, print)
        episodes = lasting(arm, explorations(stack, Explorer(ground)), 9)
    offsets = np.abs([state.position - ground.home for episode in episodes for state in episode])
    assert 0.8 * ground.amplitude < offsets.max() < 1.15 * ground.amplitude


def test_standing_still_is_an_error_only_if_the_gate_is_the_cause(arm):
    with SimulatedStack(arm.settings, WorldModel.prior(arm)) as stack:
        still = [stack.next_tick()[0]]
        assert require_motion(stack, still) is still
    with (
        SimulatedStack(arm.settings.override({"cloud.required": True}), WorldModel.prior(arm)) as stack,
        pytest.raises(InputError, match=r"lets nothing through: .*cloud"),
    ):
        require_motion(stack, still)
