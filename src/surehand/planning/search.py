"""One tick's search: from a state and a reference to a plan."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from surehand.kernels.clearance import nearest_obstacles
from surehand.kernels.costs import TERMS, Problem
from surehand.kernels.follow import CHANGE_SHARE
from surehand.kernels.kinematics import tcp_poses
from surehand.kernels.lanes import padded
from surehand.messages import JOINTS, ArmState, Array
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.planning.custom_cost import Candidates, load_cost
from surehand.planning.device import Device
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import Optimizer, Result
from surehand.planning.references import Reference
from surehand.planning.spheres import NEAREST_OBSTACLES, SphereModel
from surehand.safety.space import FreeSpace
from surehand.settings import Search as SearchSettings

SPREAD_SHARE = 0.2  # of the reference's top speed
CONSIDERED = 96  # obstacles from which the sphere model picks the nearest
LEAST_SPREAD = 0.01  # rad/s
# A sample must beat the reference's own commands by this much cost, or its noise would reach the arm for nothing.
LEAST_GAIN = 0.003


@dataclass(frozen=True)
class Plan:
    actions: Array  # (steps, 7), the first for the next tick
    iterations: int
    objective: Objective
    custom_cost: Callable[[torch.Tensor], torch.Tensor] | None  # of the batch that the objective saw last
    result: Result


class Search:
    """Not for two threads at once: it keeps its buffers, its random state and its warm start."""

    def __init__(self, space: FreeSpace, model: WorldModel) -> None:
        self._arm, self._model = space.arm, model
        self._spheres = SphereModel(space)
        self._random = np.random.default_rng(space.arm.settings.seed)
        self._custom_cost = load_cost(space.arm.settings.planner.cost)
        self.tune(space.arm.settings.planner)

    def tune(self, search: SearchSettings) -> None:
        """Take other weights or another budget."""
        settings, model = self._arm.settings, self._model
        self._steps, self._samples = settings.ticks(search.horizon), padded(search.samples)
        self._device = Device(settings.device, NEAREST_OBSTACLES)
        self._optimizer = Optimizer(
            search.optimizer, self._steps, self._samples, search.iterations, settings.seed, settings.device
        )
        self._rollouts = Rollouts(
            model.dynamics,
            model.particles(search.propagation),
            model.state_size,
            self._steps,
            self._samples,
            roll=model.roll,
        )
        self._weights = np.array([getattr(search.weights, term) for term in TERMS], np.float32)
        self.forget()

    def forget(self) -> None:
        """Drop the warm start."""
        self._previous = np.zeros((self._steps, JOINTS))

    def plan(
        self,
        state: ArmState,
        reference: Reference,
        space: FreeSpace,
        speed_cap: Array,
        now: float,
        deadline: float = math.inf,
    ) -> Plan:
        """Search from where the command in flight will leave the arm, until `deadline` on `time.monotonic`."""
        start = self._model.roll_members(state_blocks(state), state.applied[None])[0].mean(axis=0).reshape(-1, JOINTS)
        commands, positions = reference.unroll(self._arm, start, speed_cap, self._steps, now)
        objective = self._objective(start, reference, space, commands, positions, speed_cap)
        custom = self._custom if self._custom_cost else None
        warm_start = np.vstack([self._previous[1:], self._previous[-1:]])
        seeds = np.stack([commands, warm_start, np.zeros_like(commands)], axis=-1)
        spread = np.full_like(commands, max(SPREAD_SHARE * np.abs(commands).max(), LEAST_SPREAD))
        mean = commands if reference.verified and not custom else warm_start
        built_in, tensor = self._device.cost(objective), self._device.tensor
        cost = (lambda batch: built_in(batch) + custom(batch)) if custom else built_in
        result = self._optimizer.minimise(cost, tensor(mean), tensor(spread), tensor(seeds), deadline)
        if not math.isfinite(result.cost):
            commands = np.zeros_like(commands)
        elif result.cost < float(result.seed_costs[0]) - LEAST_GAIN:
            commands = result.best.cpu().numpy().astype(float)
        self._previous = commands
        return Plan(commands, result.iterations, objective, custom, result)

    def _custom(self, batch: torch.Tensor) -> torch.Tensor:
        assert self._custom_cost
        return self._custom_cost(Candidates(self._arm, batch, self._device.states(self._rollouts, batch)))

    def cost_terms(self, plan: Plan) -> dict[str, float]:
        """Each term's weighted value for the newest plan."""
        batch = np.repeat(plan.actions[..., None].astype(np.float32), self._samples, axis=-1)
        terms = dict(zip(TERMS, plan.objective.terms(batch)[:, 0].tolist(), strict=True))
        return terms | ({"custom": float(plan.custom_cost(torch.from_numpy(batch))[0])} if plan.custom_cost else {})

    def _objective(
        self, start: Array, course: Reference, free: FreeSpace, commands: Array, reference: Array, speed_cap: Array
    ) -> Objective:
        arm, space = self._arm, free.packed
        if self._spheres.body is not free.body:
            self._spheres = SphereModel(free)
        acceleration, period, _ = arm.actuator
        trusted = np.array([start[0], course.end])
        if course.verified:
            stop = commands[-1] * np.abs(commands[-1] / acceleration).max()
            trusted = np.vstack([trusted, reference, reference[-1] + 0.25 * stop, reference[-1] + 0.5 * stop])
        bounds = np.array(
            [np.minimum(space.bounds[0], trusted.min(axis=0)), np.maximum(space.bounds[1], trusted.max(axis=0))]
        )
        spheres, obstacles = self._spheres.fitted(nearest_obstacles(space, trusted[[0, -1]], CONSIDERED), trusted)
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
