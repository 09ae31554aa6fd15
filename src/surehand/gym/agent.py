"""What all agents share: trials, and the data that they leave."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.gym.adapter import Adapter
from surehand.gym.costs import Cost, LearnedReward
from surehand.gym.settings import AgentSettings
from surehand.messages import Array

USUAL_STEPS = 200


@dataclass(frozen=True)
class Trial:
    observations: Array  # (steps + 1, observation), flat
    actions: Array  # (steps, action), flat
    rewards: Array  # (steps,)
    infos: list[dict[str, Any]]  # the environment's, for each step
    terminated: bool

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())


class Agent(ABC):
    """Learns a model of `env`, and acts to minimise `cost`. Without one it learns the reward too, and maximises it."""

    def __init__(self, env: Any, cost: Cost | None, settings: AgentSettings) -> None:
        if cost is not None and not callable(cost):
            raise InputError(f"cost: expected a function of states and actions, got {cost!r}")
        self.adapter = Adapter(env, settings.angles, learns_reward=cost is None)
        self._env, self._random = env, np.random.default_rng(settings.seed)
        self._cost = LearnedReward(self.adapter.observed, np.inf) if cost is None else cost
        self._trial_steps = settings.trial_steps or (env.spec and env.spec.max_episode_steps) or USUAL_STEPS
        self._random_steps = settings.random_steps or min(max(self._trial_steps, 2), USUAL_STEPS)
        self._examples: list[tuple[Array, Array]] = []
        self._fitted = 0  # examples that the model has seen

    def learn(self, trials: int) -> list[Trial]:
        """Run more trials, and learn from them. They are random until there have been `random_steps` steps."""
        if not isinstance(trials, int | np.integer) or trials < 0:
            raise InputError(f"trials: expected a whole number from 0 up, got {trials!r}")
        return [self._trial(self._trial_steps, learning=True) for _ in range(trials)]

    def evaluate(self, steps: int | None = None) -> Trial:
        """Run one trial, and keep nothing from it."""
        if steps is not None and steps < 1:
            raise InputError(f"steps: expected at least 1, got {steps}")
        return self._trial(steps or self._trial_steps, learning=False)

    def reset(self) -> None:
        """Begin an episode: bring the model up to date. Call it before `act`, in a loop of your own."""
        if len(self._examples) < self._random_steps:
            raise InputError(
                f"call learn first: it has made {len(self._examples)} of {self._random_steps} random steps"
            )
        self._update()

    def act(self, observation: Any) -> Any:
        """The action for an observation, each as the environment has it."""
        if not self._fitted or self._fitted < len(self._examples):
            self.reset()
        return self.adapter.action(self._choose(self.adapter.state(observation), learning=False))

    def _update(self) -> None:
        if self._fitted < len(self._examples):
            inputs, targets = (np.array(part) for part in zip(*self._examples, strict=True))
            if isinstance(self._cost, LearnedReward):
                self._cost = LearnedReward.given(self.adapter.observed, targets[:, -1])
            self._fit(inputs, targets)
            self._fitted = len(self._examples)

    def _new_seed(self) -> int:
        return int(self._random.integers(2**31))

    def _start(self) -> Array:
        return self.adapter.state(self._env.reset(seed=self._new_seed())[0])

    def _trial(self, steps: int, learning: bool) -> Trial:
        adapter, random_left = self.adapter, max(self._random_steps - len(self._examples), 0) * learning
        if not random_left:
            self.reset()
        states, actions, rewards, infos = [self._start()], [], [], []
        for _ in range(min(steps, random_left or steps)):
            action = (
                self._random.uniform(adapter.low, adapter.high) if random_left else self._choose(states[-1], learning)
            )
            observation, reward, terminated, truncated, info = self._env.step(adapter.action(action))
            after = adapter.state(observation)
            if learning:
                self._examples.append(adapter.example(states[-1], action, float(reward), after))
                if not random_left:
                    self._stepped()
            states.append(after)
            actions.append(action)
            rewards.append(float(reward))
            infos.append(info)
            if terminated or truncated:
                break
        return Trial(
            np.array(states)[:, : adapter.observed], np.array(actions), np.array(rewards), infos, bool(terminated)
        )

    def _stepped(self) -> None:  # noqa: B027
        """Called when a step has given a new example."""

    @abstractmethod
    def _fit(self, inputs: Array, targets: Array) -> None:
        """Learn from all the examples so far."""

    @abstractmethod
    def _choose(self, state: Array, learning: bool) -> Array:
        """A flat action, within its bounds."""
