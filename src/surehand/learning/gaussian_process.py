"""Fits a Gaussian process in GPyTorch: exact on little data, and by Titsias's sparse bound on more."""

import gpytorch
import numpy as np
import torch
from gpytorch.constraints import Interval
from torch import Tensor
from tqdm import trange

from surehand.learning.linear import whitened_in_turn
from surehand.messages import Array
from surehand.models.process import Posterior, condition

MOST_EXACT_ROWS, INDUCING_POINTS = 128, 64
STEPS, LEARNING_RATE, MOST_TUNING_ROWS = 150, 0.08, 1500
# Of outputs scaled to unit variance. The ratio of the two keeps repeated, noiseless rows well conditioned.
NOISE_RANGE, SIGNAL_RANGE = (1e-3, 2.0), (1e-2, 10.0)


class Process(gpytorch.models.ExactGP):
    """One squared-exponential kernel for all outputs, so that a rollout evaluates it once."""

    def __init__(self, inputs: Tensor, targets: Tensor, inducing: Tensor | None) -> None:
        noise = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=Interval(*NOISE_RANGE, initial_value=0.3))
        super().__init__(inputs, targets, noise)
        radial = gpytorch.kernels.RBFKernel(ard_num_dims=inputs.shape[1])
        radial.lengthscale = 0.5 * inputs.shape[1] ** 0.5
        self.scaled = gpytorch.kernels.ScaleKernel(
            radial, outputscale_constraint=Interval(*SIGNAL_RANGE, initial_value=1.0)
        )
        self.kernel = (
            self.scaled if inducing is None else gpytorch.kernels.InducingPointKernel(self.scaled, inducing, noise)
        )
        self.double()

    def forward(self, inputs: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(inputs.new_zeros(len(inputs)), self.kernel(inputs))

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Minus the log evidence, or its bound, for each number in (n, outputs) targets. They share one solve."""
        covariance = self.likelihood(self(inputs)).lazy_covariance_matrix.evaluate_kernel()
        misfit, log_determinant = covariance.inv_quad_logdet(targets, logdet=True)
        left_out = sum(term.loss() for term in self.added_loss_terms())
        return (0.5 * (misfit / targets.shape[1] + log_determinant) - left_out) / len(inputs)


def fit_process(
    inputs: Array, targets: Array, line: tuple[Array, Array], seed: int, steps: int = STEPS, joints: int = 1
) -> Posterior:
    """(n, inputs) to (n, outputs). The prior mean is `line`: (inputs, outputs) weights and (outputs,) biases."""
    left = targets - inputs @ line[0] - line[1]
    (centre, whitening), scale = whitened_in_turn(inputs, joints), left.std(axis=0) + 1e-9
    rows = np.random.default_rng(seed).permutation(len(inputs))[:MOST_TUNING_ROWS]
    x, y = torch.tensor((inputs[rows] - centre) @ whitening), torch.tensor(left[rows] / scale)
    exact = len(inputs) <= MOST_EXACT_ROWS
    distinct = x[np.sort(np.unique(inputs[rows], axis=0, return_index=True)[1])]
    process = Process(x, y[:, 0], None if exact else distinct[:INDUCING_POINTS].clone())
    optimizer = torch.optim.Adam(process.parameters(), LEARNING_RATE)
    for _ in trange(steps, desc="training", disable=None, leave=False):
        optimizer.zero_grad()
        process.loss(x, y).backward()
        optimizer.step()

    lengths = process.scaled.base_kernel.lengthscale.detach().numpy()[0]
    signal, noise = process.scaled.outputscale.item(), process.likelihood.noise.item()
    transform, points = whitening / lengths, (distinct if exact else process.kernel.inducing_points).detach().numpy()
    weights, root, fitted = condition((inputs - centre) @ transform, left, points / lengths, noise / signal)
    return Posterior(
        centre=centre,
        transform=transform,
        points=points / lengths,
        weights=weights,
        root=root,
        slope=np.linalg.solve(transform, line[0]),
        offset=line[1] + centre @ line[0],
        signal=signal * scale**2,
        noise=np.maximum(np.square(left - fitted).mean(axis=0), (noise if exact else NOISE_RANGE[0]) * scale**2),
    )
