"""The pose and obstacle costs in torch: under pytorch_mppi with pytorch_kinematics, and for torch.compile."""

from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from io import StringIO

import numpy as np
import torch
from pytorch_kinematics import build_serial_chain_from_urdf
from pytorch_mppi import KMPPI, MPPI
from torch import Tensor

from benchmarks.workloads import SPREAD, Reaching
from surehand.kernels.costs import OBSTACLES, POSE, TURN_WEIGHT, Problem
from surehand.messages import JOINTS
from surehand.robot.description import urdf

Vector = list[Tensor]  # x, y and z

# Lets the compiler fuse the distances into one loop. Its defaults store each step, and take three times as long.
FUSE_ALL = {"realize_reads_threshold": 1000, "realize_acc_reads_threshold": 1000, "realize_opcount_threshold": 10000}


class TorchCost:
    """Samples are the last axis, which torch vectorises best. Like the kernel, it leaves out the base's spheres."""

    def __init__(self, problem: Problem) -> None:
        spheres, boxes = problem.spheres, torch.tensor(problem.obstacles)
        links = [slice(spheres.starts[link] + 1, spheres.starts[link + 1]) for link in range(1, JOINTS + 1)]
        self.centres = [torch.tensor(spheres.centres[link]) for link in links]
        self.radii = torch.cat([torch.tensor(spheres.radii[link]) for link in links])[:, None]
        self.chain, self.goal = torch.tensor(spheres.chain), torch.tensor(problem.poses[0])[..., None]
        self.box_axes = boxes[:, :3, :3].permute(2, 0, 1).contiguous()  # (axis, box, xyz)
        self.box_offsets = (self.box_axes * boxes[:, :3, 3]).sum(2)[..., None, None]
        self.half_extents = boxes[:, 3, :3].T[..., None, None].contiguous()
        self.weights = problem.weights.tolist()

    def pose(self, tcp: Tensor) -> Tensor:
        """The cost of (3, 4, n) TCP frames."""
        error = (tcp - self.goal).square().sum(0)
        return self.weights[POSE] * (error[3].sqrt() + TURN_WEIGHT * (0.5 * error[:3].sum(0)).sqrt())

    def obstacles(self, in_boxes: Vector) -> Tensor:
        """The cost of the (boxes, spheres, n) centres in each box's frame, which it overwrites."""
        a, b, c = (each.abs_().sub_(half) for each, half in zip(in_boxes, self.half_extents, strict=True))
        inside = torch.maximum(a, b).clamp_min_(c).clamp_max_(0)
        gap = a.relu_().square_().add_(b.relu_().square_()).add_(c.relu_().square_()).sqrt_().add_(inside)
        return self.weights[OBSTACLES] * gap.neg_().add_(self.radii).relu_().sum((0, 1))

    def compiled(self) -> Callable[[Tensor], Tensor]:
        """The cost of (7, n) configurations, written in element-wise operations, which torch.compile fuses."""
        kinematics = torch.compile(self._kinematics, dynamic=False)
        collisions = torch.compile(self._collisions, dynamic=False, options=FUSE_ALL)

        def cost(q: Tensor) -> Tensor:
            pose, centres = kinematics(q)
            return pose + collisions(*centres)

        return cost

    def _kinematics(self, q: Tensor) -> tuple[Tensor, Vector]:
        frame, centres = [[torch.full_like(q[0], i == k) for i in range(3)] for k in range(4)], []
        for joint, angle in enumerate(q):
            (x, y, *rest), sine, cosine = _compose(frame, self.chain[joint]), angle.sin(), angle.cos()
            frame = [_rotate([x, y], [cosine, sine]), _rotate([x, y], [-sine, cosine]), *rest]
            centres.append(_rotate(frame, [*self.centres[joint].T[..., None], 1]))
        tcp = torch.stack([torch.stack(column) for column in _compose(frame, self.chain[JOINTS])], dim=1)
        return self.pose(tcp), [torch.cat(axis) for axis in zip(*centres, strict=True)]

    def _collisions(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        axes = zip(self.box_axes[..., None, None], self.box_offsets, strict=True)
        return self.obstacles([axis[:, 0] * x + axis[:, 1] * y + axis[:, 2] * z - offset for axis, offset in axes])


def _rotate(axes: list[Vector], amounts: list) -> Vector:
    return [sum(axis[i] * amount for axis, amount in zip(axes, amounts, strict=True)) for i in range(3)]


def _compose(frame: list[Vector], placement: Tensor) -> list[Vector]:
    return [*(_rotate(frame[:3], list(placement[:, k])) for k in range(3)), _rotate(frame, [*placement[:, 3], 1])]


class MppiSearch:
    def __init__(self, work: Reaching) -> None:
        self._work, self._cost = work, TorchCost(work.problem)
        with redirect_stderr(StringIO()):  # it warns of each attribute that it does not know
            self._chain = build_serial_chain_from_urdf(urdf("panda", visuals=False), "panda_hand_tcp")
        self._links = self._chain.get_frame_indices(*(f"panda_link{link + 1}" for link in range(JOINTS))).tolist()
        self._start = torch.tensor(work.start[:JOINTS]).float()
        self._controller = self._built(MPPI, torch.full((JOINTS,), SPREAD))

    def _built(self, kind: Callable[..., MPPI], deviations: Tensor) -> MPPI:
        budget = self._work.budget
        return kind(
            self._step,
            self.running_cost,
            JOINTS,
            deviations.square().diag(),
            num_samples=budget.samples,
            horizon=budget.steps,
            u_max=torch.tensor(self._work.speed_cap).float(),
            U_init=torch.zeros(budget.steps, JOINTS),
        )

    def controller(self, spread: float, temperature: float, support: int) -> Callable[[np.ndarray], np.ndarray]:
        """`spread` is a share of the speed cap. With `support` points, its samples are smooth."""
        kind = partial(KMPPI, num_support_pts=support) if support else MPPI
        mppi = self._built(partial(kind, lambda_=temperature), spread * torch.tensor(self._work.speed_cap).float())

        @torch.inference_mode()
        def control(state: np.ndarray) -> np.ndarray:
            for iteration in range(self._work.budget.iterations):
                action = mppi.command(state, shift_nominal_trajectory=iteration == 0)
            return action.numpy()

        return control

    def _step(self, q: Tensor, velocity: Tensor) -> Tensor:
        return q + self._work.problem.period * velocity

    def running_cost(self, q: Tensor, _: Tensor | None = None) -> Tensor:
        cost, frames = self._cost, self._chain.forward_kinematics_tensor(q)[:, :, :3].permute(0, 2, 3, 1).contiguous()
        by_link = zip(self._links, cost.centres, strict=True)
        centres = torch.cat([local @ frames[link, :, :3] + frames[link, :, 3:] for link, local in by_link], dim=1)
        in_boxes = (cost.box_axes @ centres.flatten(1)).unflatten(2, centres.shape[1:]).sub_(cost.box_offsets)
        return (cost.pose(frames[-1]) + cost.obstacles(list(in_boxes))) / self._work.budget.steps

    @torch.inference_mode()
    def __call__(self) -> None:
        self._controller.U = torch.zeros_like(self._controller.U)
        for _ in range(self._work.budget.iterations):
            self._controller.command(self._start, shift_nominal_trajectory=False)

    @torch.inference_mode()
    def costs(self, batch: Tensor) -> Tensor:
        """What its rollouts make of a (steps, 7, samples) batch."""
        self._controller.state = self._start
        return self._controller._compute_rollout_costs(batch.permute(2, 0, 1))[0]
