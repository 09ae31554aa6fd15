import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from scipy.integrate import solve_ivp

from benchmarks import classics_cart_pole as cart_pole
from surehand.errors import InputError
from surehand.gym import GpMpc, Pets, Pilco, Saturating
from surehand.gym.adapter import Adapter
from surehand.gym.costs import expected_cost
from surehand.gym.policy import Policy
from surehand.gym.policy_search import PolicySearch
from surehand.learning.evidence import Evidence, tune
from surehand.models.moments import Gaussian

SMALL = {"horizon": 5, "samples": 64, "iterations": 3}


class Puck(gymnasium.Env):
    """Slides on a plane from near (1, 1), and is rewarded for nearness to the origin. Staying put returns −20."""

    observation_space = Dict(position=Box(-9, 9, (1, 2)), velocity=Box(-9, 9, (2,)))
    action_space = Box(np.float32([[-1], [-2]]), np.float32([[1], [1]]))
    spec = gymnasium.envs.registration.EnvSpec("Puck-v0", max_episode_steps=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity = self.np_random.normal(1, 0.05, 2), np.zeros(2)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.velocity = 0.5 * self.velocity + action[:, 0]
        self.position = self.position + 0.2 * self.velocity
        return self._observe(), -self.position @ self.position, False, False, {}

    def _observe(self):
        return {"position": np.float32([self.position]), "velocity": np.float32(self.velocity)}


def distance(states, actions):
    return states[..., :2].square().sum(-1)


def test_gp_mpc_swings_the_cart_pole_up_and_balances_it():
    agent = GpMpc(cart_pole.CartPole(), cart_pole.COST, angles=[3], random_steps=7, trial_steps=60, horizon=12)
    trials = agent.learn(3)
    assert [len(trial.actions) for trial in trials] == [7, 60, 60]
    assert not cart_pole.balanced(trials[0]) and cart_pole.balanced(trials[-1])


@pytest.mark.parametrize(
    ("kind", "cost", "settings"),
    [
        (Pets, None, SMALL | {"hidden": (32, 32), "epochs": 60}),
        (GpMpc, None, SMALL),
        (GpMpc, distance, SMALL | {"propagation": "point", "optimizer": "mppi"}),
        (Pilco, Saturating([0, 0], 0.5), {"restarts": 1, "iterations": 15}),
        (Pilco, None, {"restarts": 1, "iterations": 15}),
        (Pilco, distance, {"restarts": 1, "iterations": 15, "starts": 2}),
    ],
)
def test_each_agent_learns_and_then_acts_in_a_loop_of_ones_own(kind, cost, settings):
    env, total = Puck(), 0
    agent = kind(env, cost, random_steps=100, **settings)
    agent.learn(12)
    observation, _ = env.reset(seed=0)
    agent.reset()
    for _ in range(10):
        observation, reward, *_ = env.step(agent.act(observation))
        total += reward
    assert total > -5


def test_a_seed_repeats_and_evaluating_teaches_nothing():
    agent, twin = (GpMpc(Puck(), distance, **SMALL) for _ in range(2))
    assert np.array_equal(agent.learn(2)[1].actions, twin.learn(2)[1].actions)
    assert len(agent.evaluate(3).actions) == 3 and len(agent._examples) == 20


def test_flat_preferences_explore_and_sharp_ones_exploit():
    def trials(sharpness):
        agent = GpMpc(
            cart_pole.CartPole(),
            lambda _, actions: actions[..., 0] ** 2,
            angles=[3],
            trial_steps=15,
            sharpness=sharpness,
            **SMALL,
        )
        return [np.abs(trial.actions).mean() for trial in (agent.learn(2)[1], agent.evaluate())]

    (curious, afterwards), (sharp, _) = trials(0), trials(100)
    assert curious > 5 and max(afterwards, sharp) < 2


def test_a_plan_counts_nothing_after_its_end():
    def last_position(ends):
        agent = GpMpc(Puck(), lambda states, _: states[..., 0] - 10, ends, **SMALL)
        return agent.learn(3)[-1].observations[-1, 0]

    assert last_position(None) < -1 and abs(last_position(lambda states, _: states[..., 0] < 0)) < 0.3


def test_an_angle_that_wraps_is_learned_as_a_small_step():
    adapter = Adapter(cart_pole.CartPole(), [3], learns_reward=True)
    before, after = (adapter.state(np.array([0, 0, 0, angle])) for angle in (np.pi - 0.1, 0.1 - np.pi))
    assert np.allclose(adapter.example(before, np.zeros(1), 7.0, after)[1], [0, 0, 0, 0.2, 7])


def central_difference(function, at, random):
    step = 1e-5 * random.standard_normal(len(at))
    return (function(at + step)[0] - function(at - step)[0]) / 2, function(at)[1] @ step


@pytest.fixture(scope="module")
def swings():
    agent = Pilco(cart_pole.CartPole(), cart_pole.COST, angles=[3], trial_steps=10, random_steps=60)
    agent.learn(6)
    return agent.adapter, *(np.array(part) for part in zip(*agent._examples, strict=True))


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("cost", [cart_pole.COST.widened(3), lambda states, actions: states[..., 5] * actions[..., 0]])
def test_pilcos_gradient_is_that_of_its_cost(swings, cost, batch):
    (adapter, inputs, targets), random = swings, np.random.default_rng(0)
    starts = Gaussian(random.normal(0, 0.1, (*batch, 7)), np.broadcast_to(0.01 * np.eye(7), (*batch, 7, 7)))
    search = PolicySearch(adapter, tune(inputs, targets, 0).posterior(inputs, targets, 30), cost, starts, 6)
    policy = Policy.draw(adapter, inputs, 5, random)
    measured, derived = central_difference(
        lambda at: search.cost_and_gradient(policy.at(at)), 2 * policy.parameters, random
    )
    assert derived == pytest.approx(measured, rel=1e-3)


def test_the_evidences_gradient_is_that_of_its_value():
    random = np.random.default_rng(0)
    evidence = Evidence(random.normal(size=(15, 3)), random.normal(size=(15, 2)))
    measured, derived = central_difference(evidence, evidence.start + random.normal(size=evidence.start.shape), random)
    assert derived == pytest.approx(measured, rel=1e-5)


@pytest.mark.parametrize(
    "cost", [Saturating([0.3], 0.5, [[1, -2]]), lambda states, actions: states[..., 0] * actions[..., 0]]
)
def test_an_expected_cost_is_that_of_monte_carlo(cost):
    random = np.random.default_rng(0)
    mean, factor = torch.tensor([0.5, -0.2, 1.0]).double(), torch.tensor(random.normal(0, 0.3, (3, 3)))
    draws = mean + torch.tensor(random.normal(size=(200_000, 3))) @ factor
    expected = expected_cost(cost, mean.requires_grad_(), factor.T @ factor, 2)
    assert expected.item() == pytest.approx(cost(draws[:, :2], draws[:, 2:]).mean().item(), abs=0.005)


def test_the_cart_pole_gains_just_the_work_done_on_it():
    def energy(velocity, spin, angle):
        centre = np.hypot(velocity + 0.25 * spin * np.cos(angle), 0.25 * spin * np.sin(angle))
        return 0.25 * (velocity**2 + centre**2 + spin**2 * 0.5**2 / 12) - 0.5 * 9.82 * 0.25 * np.cos(angle)

    def with_work(_, state):
        return [*cart_pole.rates(state[:4], 3.0), (3.0 - 0.1 * state[1]) * state[1]]

    start, end = solve_ivp(with_work, (0, 1), [0, 1, 2, 1, 0], rtol=1e-9, atol=1e-9).y.T[[0, -1]]
    assert energy(*end[1:4]) - energy(*start[1:4]) == pytest.approx(end[4], rel=1e-6)


def puck_with(**spaces):
    env = Puck()
    vars(env).update(spaces)
    return env


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Pets(gymnasium.make("CartPole-v1")), "action space must be continuous.*Discrete"),
        (lambda: Pets(puck_with(action_space=Box(0, np.inf))), "must be bounded"),
        (lambda: Pilco(puck_with(observation_space=Dict(gear=Discrete(3)))), "observation space must be continuous"),
        (lambda: GpMpc(puck_with(observation_space=Box(0, 1, (348,)))), "348 observed numbers .* too many"),
        (lambda: Pets("Pendulum-v1"), "gymnasium.make"),
        (lambda: Pets(Puck(), horizn=3), "did you mean 'horizon'"),
        (lambda: Pets(Puck(), angles=[4]), "from 0 to 3"),
        (lambda: Pets(Puck(), 3.0), "cost: expected a function"),
        (lambda: Pets(Puck()).evaluate(), "call learn first"),
        (
            lambda: GpMpc(Puck(), lambda states, _: states.sum()).learn(2),
            r"cost must return a tensor of shape \(5, 20,",
        ),
        (lambda: GpMpc(Puck(), lambda states, _: states[..., 2].log()).learn(2), "cost must be finite, and is nan at"),
        (lambda: Pilco(Puck(), lambda states, _: states[..., 2].log()).learn(2), "cost must be finite"),
        (lambda: Pilco(Puck(), lambda states, _: states[..., 0] > 0).learn(2), "differentiable"),
        (lambda: GpMpc(Puck(), Saturating([0], 1, [[1, 0]])).learn(2), r"a measure of \(1, 4\)"),
        (lambda: Saturating([0], 0), "positive width"),
        (lambda: Adapter(cart_pole.CartPole(), [], False).state(np.full(4, np.nan)), "4 finite numbers"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()


@pytest.mark.live
def test_a_missing_extra_is_named():
    without = "import sys; sys.modules['gymnasium'] = None; import surehand.gym"
    assert "surehand[gym]" in subprocess.run([sys.executable, "-c", without], capture_output=True, text=True).stderr
