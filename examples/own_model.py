"""A torch model of your own: Bayesian linear regression on the prior's error.

python examples/own_model.py TRAINING_DATA my_model
surehand calibrate my_model OTHER_DATA
surehand run sim/tasks/over_the_wall.yaml --out runs --set model=my_model
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from surehand.learning.datasets import Data, landmarks
from surehand.learning.fit import transitions
from surehand.models.store import Module, new_model_folder, save_model
from surehand.settings import Settings

PRIOR_PRECISION = 0.01


class BayesianLine(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.line = nn.Linear(inputs, 14, bias=False)
        self.leverage = nn.Linear(inputs, inputs, bias=False)
        self.register_buffer("noise", torch.ones(14))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, the aleatoric variance and the epistemic variance, each (n, 14)."""
        mean = self.line(inputs)
        return mean, self.noise.expand_as(mean), self.noise * self.leverage(inputs).square().sum(1, keepdim=True)

    @torch.no_grad()
    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        factor = torch.linalg.cholesky(inputs.T @ inputs + PRIOR_PRECISION * torch.eye(inputs.shape[1]))
        weights = torch.cholesky_solve(inputs.T @ targets, factor)
        self.line.weight.copy_(weights.T)
        self.leverage.weight.copy_(factor.inverse())
        self.noise.copy_((targets - inputs @ weights).square().mean(0))


def build(inputs: int) -> nn.Module:
    """Surehand calls this, then loads the saved weights into the module."""
    return BayesianLine(inputs)


def main(data: str, out: str) -> None:
    arm, episodes = Data([Path(data)]).load(Settings())
    inputs, targets = map(torch.from_numpy, transitions(arm, episodes))
    module = BayesianLine(inputs.shape[1])
    module.fit(inputs, targets)
    with new_model_folder(Path(out)) as folder:
        save_model(folder, Module(Path(__file__), module.state_dict()), arm.settings, data, landmarks(episodes))


if __name__ == "__main__":
    main(*sys.argv[1:])
