"""One tick's search: from a state and a route to a plan."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from surehand.kernels.costs import TERMS, Problem
from surehand.kernels.follow import CHANGE_SHARE, follow
from surehand.kernels.kinematics import tcp_poses
from surehand.kernels.lanes import padded
from surehand.messages import JOINTS, ArmState, Array
from surehand.models.ensemble import STATE_SIZE, WorldModel, state_blocks
from surehand.planning.guide import Course
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import Optimizer
from surehand.planning.spheres import SphereModel
from surehand.safety.space import FreeSpace

SPREAD_SHARE = 0.2  # of the reference's top speed
LEAST_SPREAD = 0.01  # rad/s
# A sample must beat the route's own commands by this much cost, or its noise would reach the arm for nothing.
LEAST_GAIN = 0.003


@dataclass(frozen=True)
class Plan:
    actions: Array  # (steps, 7), the first for the next tick
    progress: float  # rad along the route
    iterations: int
    objective: Objective


class Search:
    """Not for two threads at once: it keeps its buffers, its random state and its warm start."""

    def __init__(self, space: FreeSpace, model: WorldModel) -> None:
        self._arm, self._model = space.arm, model
        settings, search = space.arm.settings, space.arm.settings.planner
        self._steps, self._samples = settings.ticks(search.horizon), padded(search.samples)
        self._optimizer = Optimizer(search.optimizer, self._steps, self._samples, search.iterations, settings.seed)
        self._rollouts = Rollouts(
            model.dynamics, model.particles(search.propagation), STATE_SIZE, self._steps, self._samples
        )
        self._spheres = SphereModel(space)
        self._random = np.random.default_rng(settings.seed)
        self._weights = np.array([getattr(search.weights, term) for term in TERMS], np.float32)
        self._previous = np.zeros((self._steps, JOINTS))

    def forget(self) -> None:
        """Drop the warm start."""
        self._previous = np.zeros_like(self._previous)

    def plan(
        self, state: ArmState, course: Course, progress: float, speed_cap: Array, deadline: float = math.inf
    ) -> Plan:
        """Search from where the command in flight will leave the arm, until `deadline` on `time.monotonic`."""
        arm = self._arm
        start = self._model.roll_members(state_blocks(state), state.applied[None])[0].mean(axis=0).reshape(3, JOINTS)
        commands, reference, progress = follow(
            course.route, progress, arm.actuator, arm.limits, arm.chain, speed_cap, start, self._steps
        )
        objective = self._objective(start, course, commands, reference, speed_cap)
        warm_start = np.vstack([self._previous[1:], self._previous[-1:]])
        seeds = np.stack([commands, warm_start, np.zeros_like(commands)], axis=-1)
        spread = np.full_like(commands, max(SPREAD_SHARE * np.abs(commands).max(), LEAST_SPREAD))
        mean = commands if course.verified else warm_start
        result = self._optimizer.minimise(objective, _tensor(mean), _tensor(spread), _tensor(seeds), deadline)
        if not math.isfinite(result.cost):
            commands = np.zeros_like(commands)
        elif result.cost < float(result.seed_costs[0]) - LEAST_GAIN:
            commands = result.best.numpy().astype(float)
        self._previous = commands
        return Plan(commands, progress, result.iterations, objective)

    def cost_terms(self, plan: Plan) -> dict[str, float]:
        """Each term's weighted value for the newest plan."""
        batch = np.repeat(plan.actions[..., None].astype(np.float32), self._samples, axis=-1)
        return dict(zip(TERMS, plan.objective.terms(batch)[:, 0].tolist(), strict=True))

    def _objective(
        self, start: Array, course: Course, commands: Array, reference: Array, speed_cap: Array
    ) -> Objective:
        arm, space = self._arm, course.space.packed
        acceleration, period, _ = arm.actuator
        trusted = np.array([start[0], course.route.points[-1]])
        if course.verified:
            stop = commands[-1] * np.abs(commands[-1] / acceleration).max()
            trusted = np.vstack([trusted, reference, reference[-1] + 0.25 * stop, reference[-1] + 0.5 * stop])
        bounds = np.array(
            [np.minimum(space.bounds[0], trusted.min(axis=0)), np.maximum(space.bounds[1], trusted.max(axis=0))]
        )
        spheres, obstacles = self._spheres.fitted(space.obstacles.astype(np.float32), trusted)
        self._rollouts.start[:] = start.reshape(-1, 1)
        if arm.settings.planner.propagation == "posterior":
            self._random.standard_normal(out=self._rollouts.noise, dtype=np.float32)
        problem = Problem(
            spheres=spheres,
            obstacles=obstacles,
            bounds=bounds.astype(np.float32),
            acceleration=acceleration.astype(np.float32),
            period=period,
            ramp=start[2].astype(np.float32),
            reference=reference.astype(np.float32),
            poses=tcp_poses(arm.chain, reference).astype(np.float32),
            weights=self._weights,
        )
        return Objective(self._rollouts, problem, speed_cap, CHANGE_SHARE * acceleration * period)


def _tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32))
