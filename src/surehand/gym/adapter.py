"""Between a Gymnasium environment's spaces and the vectors that the models see."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.messages import Array

try:
    from gymnasium import Env, spaces
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("surehand.gym needs Gymnasium: pip install 'surehand[gym]'", name=error.name) from error


def _leaves(space: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


def _flat_box(space: Any, name: str) -> Any:
    for leaf in _leaves(space):
        if not isinstance(leaf, spaces.Box) or not np.issubdtype(leaf.dtype, np.floating):
            raise InputError(f"the {name} space must be continuous, a Box of floats or several, and it has {leaf}")
    return spaces.flatten_space(space)


class Adapter:
    """A state is the flat observation, the reward so far if that is learned, and the angles' sines and cosines.

    A model takes a state and an action, and gives the change in the state's first `learned` numbers.
    """

    def __init__(self, env: Any, angles: Sequence[int], learns_reward: bool) -> None:
        if not isinstance(env, Env):
            raise InputError(f"expected one Gymnasium environment, as gymnasium.make returns, got {env!r}")
        self._env, box = env, _flat_box(env.action_space, "action")
        if not box.is_bounded():
            raise InputError(f"the action space must be bounded, and it is {env.action_space}")
        self.low, self.high = box.low.astype(float), box.high.astype(float)
        self.observed = _flat_box(env.observation_space, "observation").shape[0]
        if len(set(angles) & set(range(self.observed))) < len(angles):
            raise InputError(f"angles: expected distinct indices from 0 to {self.observed - 1}, got {list(angles)}")
        self.angles, self.learned = np.array(angles, int), self.observed + learns_reward
        self.size = self.learned + 2 * len(angles)
        self.inputs = self.size + len(self.low)

    def state(self, observation: Any) -> Array:
        try:
            flat = np.asarray(spaces.flatten(self._env.observation_space, observation), float)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"the observation does not fit {self._env.observation_space}: {error}") from error
        if flat.shape != (self.observed,) or not np.isfinite(flat).all():
            raise InputError(f"expected an observation of {self.observed} finite numbers, got {flat}")
        return np.r_[flat, np.zeros(self.learned - self.observed), np.sin(flat[self.angles]), np.cos(flat[self.angles])]

    def action(self, flat: Array) -> Any:
        """In the action space's own shape and type."""
        return spaces.unflatten(self._env.action_space, np.clip(flat, self.low, self.high))

    def example(self, state: Array, action: Array, reward: float, after: Array) -> tuple[Array, Array]:
        """A model's (inputs,) and (learned,) targets for one step."""
        inputs, change = np.r_[state, action], (after - state)[: self.learned]
        inputs[self.angles] = 0  # a model ignores what never varies, and so knows an angle only by its sine and cosine
        change[self.angles] = (change[self.angles] + np.pi) % (2 * np.pi) - np.pi
        change[self.observed :] = reward
        if not np.isfinite(change).all():
            raise InputError(f"the environment gave a reward of {reward}")
        return inputs, change
