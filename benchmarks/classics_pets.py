"""The Gymnasium tasks and the one budget on which our PETS and mbrl's are compared."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import torch
from torch import Tensor

from surehand.gym import Pets

MEMBERS, HIDDEN, EPOCHS, BATCH = 5, (64, 64, 64), 25, 32
SAMPLES, ITERATIONS, PARTICLES = 192, 5, 5


def pendulum_cost(states: Tensor, actions: Tensor) -> Tensor:
    return torch.atan2(states[..., 1], states[..., 0]) ** 2 + 0.1 * states[..., 2] ** 2 + 0.001 * actions[..., 0] ** 2


def reacher_cost(states: Tensor, actions: Tensor) -> Tensor:
    return torch.hypot(states[..., 8], states[..., 9]) + actions[..., 0] ** 2 + actions[..., 1] ** 2


@dataclass(frozen=True)
class Task:
    name: str
    cost: Callable[[Tensor, Tensor], Tensor]  # minus the environment's reward
    horizon: int
    trials: int  # after one random trial


TASKS = (Task("Pendulum-v1", pendulum_cost, 20, 4), Task("Reacher-v5", reacher_cost, 15, 12))


class SameStarts(gymnasium.Wrapper):
    """Each trial's start depends only on the seed and on how many came before. It keeps their returns."""

    def __init__(self, name: str, seed: int) -> None:
        super().__init__(gymnasium.make(name))
        self._seed, self._so_far, self.returns = seed, 0.0, []
        self.action_space.seed(seed)

    def reset(self, **_: Any) -> Any:
        self._so_far = 0.0
        return self.env.reset(seed=1000 * self._seed + len(self.returns))

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self._so_far += float(reward)
        if terminated or truncated:
            self.returns.append(self._so_far)
        return result


@dataclass(frozen=True)
class Run:
    returns: list[float]  # of the trials after the random one
    wall_seconds: float
    cpu_seconds: float


def our_pets(env: gymnasium.Env, task: Task, seed: int) -> None:
    search = {"horizon": task.horizon, "samples": SAMPLES, "iterations": ITERATIONS, "particles": PARTICLES}
    agent = Pets(env, task.cost, seed=seed, members=MEMBERS, hidden=HIDDEN, epochs=EPOCHS, batch=BATCH, **search)
    agent.learn(1 + task.trials)


def timed(learner: Callable[[gymnasium.Env, Task, int], None], task: Task, seed: int) -> Run:
    env, wall, cpu = SameStarts(task.name, seed), time.perf_counter(), time.process_time()
    learner(env, task, seed)
    return Run(env.returns[1:], time.perf_counter() - wall, time.process_time() - cpu)
