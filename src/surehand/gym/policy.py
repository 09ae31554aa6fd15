"""PILCO's policy: radial basis functions, squashed into the action's bounds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from surehand.gym.adapter import Adapter
from surehand.learning.train import standardised
from surehand.messages import Array
from surehand.models.moments import Sines
from surehand.models.process import Posterior

HARMONICS, SHARES = (1.0, 3.0), (9 / 8, 1 / 8)  # (9 sin x + sin 3x) / 8 is flat where it reaches ±1
FIRST_LENGTH, FIRST_WEIGHT = 0.8, 0.1  # in the data's deviations, and in rad


@dataclass(frozen=True)
class Policy:
    parameters: Array  # each basis function's centre, then their weights, then the log of each length's change
    origin: Array  # (inputs,)
    scales: Array  # (inputs,): the first inverse lengths, which are 0 for what the policy does not see
    squashing: Sines  # from [state, the network's output] to the action

    @classmethod
    def draw(cls, adapter: Adapter, inputs: Array, count: int, random: np.random.Generator) -> Self:
        """One that stays near the middle action, with `count` centres among a model's (n, inputs) inputs."""
        (origin, scaling), actions = standardised(inputs), len(adapter.low)
        scales = scaling.diagonal() * (np.arange(adapter.inputs) < adapter.size) / FIRST_LENGTH
        centres = (random.choice(inputs, count, replace=count > len(inputs)) - origin) * scales
        parameters = np.r_[centres.ravel(), random.normal(0, FIRST_WEIGHT, count * actions), np.zeros_like(scales)]
        rates = np.pad(np.kron(HARMONICS, np.eye(actions)), ((adapter.size, 0), (0, 0)))
        mix = np.kron(SHARES, np.diag(adapter.high - adapter.low) / 2).T
        return cls(parameters, origin, scales, Sines(rates, np.zeros(len(mix)), mix, (adapter.low + adapter.high) / 2))

    def at(self, parameters: Array) -> Self:
        return replace(self, parameters=parameters)

    @cached_property
    def network(self) -> Posterior:
        """The action before it is squashed, as a process that has no doubt."""
        inputs, actions = len(self.scales), len(self.squashing.offset)
        count, none = (len(self.parameters) - inputs) // (inputs + actions), np.zeros(actions)
        centres, weights, stretches = np.split(self.parameters, [count * inputs, -inputs])
        return Posterior(
            centre=self.origin,
            transform=np.diag(self.scales * np.exp(-stretches)),
            points=centres.reshape(count, inputs),
            weights=weights.reshape(count, actions),
            root=np.zeros((count, count)),
            slope=np.zeros((inputs, actions)),
            offset=none,
            signal=none,
            noise=none,
        )

    def gradient(self, by_network: dict[str, Array]) -> Array:
        """By the parameters, from one by the network's arrays, summed over any batch."""
        points, weights, transform = (
            by_network[name].reshape(-1, *by_network[name].shape[-2:]).sum(axis=0)
            for name in ("points", "weights", "transform")
        )
        return np.r_[points.ravel(), weights.ravel(), -(transform * self.network.transform).diagonal()]

    def __call__(self, state: Array) -> Array:
        rates, _, mix, middle = self.squashing
        return np.sin(np.r_[state, self.network.predict(np.r_[state, middle][None])[0][0]] @ rates) @ mix + middle
