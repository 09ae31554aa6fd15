"""One tick's search: from a state and a reference to a plan."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from surehand.kernels.clearance import nearest_obstacles
from surehand.kernels.costs import TERMS, Problem
from surehand.kernels.follow import CHANGE_SHARE
from surehand.kernels.kinematics import tcp_poses
from surehand.kernels.lanes import Floats, padded
from surehand.messages import JOINTS, ArmState, Array
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.planning.arrays import Values, beside, on_host
from surehand.planning.curiosity import load_salience, model_doubt
from surehand.planning.device import Device
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import Optimizer, Result
from surehand.planning.references import Course, Reference
from surehand.planning.scout import Scout
from surehand.planning.spheres import SphereModel
from surehand.safety.space import FreeSpace
from surehand.settings import Search as SearchSettings

SPREAD_SHARE = 0.2  # of the reference's top speed
CONSIDERED = 96  # obstacles from which the sphere model picks the nearest
LEAST_SPREAD = 0.01  # rad/s
# A sample must beat the reference's own commands by this much cost, or its noise would reach the arm for nothing.
LEAST_GAIN = 0.003
PROMISE = LEAST_GAIN / 10  # if the first samples around a verified reference gain less, later ones do not get there
# While exploring, these terms are the preference. The others guard the arm, at a price that no information pays.
PREFERENCES, GUARD_SHARPNESS = ("pose", "joints", "smoothness"), 1e4
EXPLORING_SPREAD = 0.5  # of the speed cap
LEASH = 0.8  # rad by which a joint may explore beyond the range that it has on the route

Term = Callable[[Values], Values]  # of the batch that the objective saw last


@dataclass(frozen=True)
class Plan:
    actions: Array  # (steps, 7), the first for the next tick
    iterations: int
    objective: Objective
    further_terms: dict[str, Term]
    result: Result
    confirms: bool  # a verified reference's own commands were the best, by the built-in terms alone


class Search:
    """Not for two threads at once: it keeps its buffers, its random state and its warm start."""

    def __init__(self, space: FreeSpace, model: WorldModel) -> None:
        self._arm, self._model = space.arm, model
        self._spheres = SphereModel(space)
        self._device = Device(space.arm.settings.device)
        self._custom_cost = None
        if name := space.arm.settings.planner.cost:
            from surehand.planning.custom_cost import load_cost  # it brings torch

            self._custom_cost = load_cost(name)
        self.tune(space.arm.settings.planner)

    def tune(self, search: SearchSettings) -> None:
        """Start afresh, with other weights or another budget."""
        settings, model = self._arm.settings, self._model
        self._steps, self._samples = settings.ticks(search.horizon), padded(search.samples)
        self._random = np.random.default_rng(settings.seed)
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
            threads=search.threads if model.is_fused else 1,
        )
        # A GPU takes as long over fewer samples.
        self._scout = Scout(self._rollouts, settings.seed + 1) if settings.device == "cpu" else None
        self._weights = np.array([getattr(search.weights, term) for term in TERMS], np.float32)
        self._bonus = search.bonus
        self.forget()

    def forget(self) -> None:
        """Drop the warm start."""
        self._previous = np.zeros((self._steps, JOINTS))

    def trusts(self, reference: Reference, sharpness: float | None) -> bool:
        """Whether the reference is verified and only the built-in terms count, so that samples seldom beat it."""
        return reference.verified and sharpness is None and not self._custom_cost

    def plan(
        self, state: ArmState, reference: Reference, space: FreeSpace, speed_cap: Array, sharpness: float | None = None
    ) -> Plan:
        """Search at once, and with no deadline."""
        return self.prepare(state, reference, space, speed_cap, 0.0, sharpness)[1](math.inf)

    def prepare(
        self,
        state: ArmState,
        reference: Reference,
        space: FreeSpace,
        speed_cap: Array,
        now: float,
        sharpness: float | None = None,
    ) -> tuple[Array, Callable[..., Plan]]:
        """The reference's own (steps, 7) commands from where the command in flight will leave the arm, and the search
        from there. That runs when it is called, until a deadline on `time.monotonic`. With `scouting=True` it
        goes on to all its samples only if a few of them show promise.

        Given the `sharpness` of a preference for the reference, it minimises expected free energy, in nats.
        """
        start = self._model.step_members(state_blocks(state), state.applied).mean(axis=0).reshape(-1, JOINTS)
        commands, positions = reference.unroll(self._arm, start, speed_cap, self._steps, now)
        return commands, partial(self._run, state, reference, space, speed_cap, sharpness, start, commands, positions)

    def _run(
        self,
        state: ArmState,
        reference: Reference,
        space: FreeSpace,
        speed_cap: Array,
        sharpness: float | None,
        start: Array,
        commands: Array,
        positions: Array,
        deadline: float,
        scouting: bool = False,
    ) -> Plan:
        exploring, weights = sharpness is not None, self._weights
        terms: dict[str, Term] = {"custom": self._custom} if self._custom_cost else {}
        if sharpness is not None:
            weights, terms = self._free_energy(state, sharpness)
        verified, trusted = reference.verified and not exploring, self.trusts(reference, sharpness)
        objective = self._objective(start, reference.end, verified, space, commands, positions, speed_cap, weights)
        if exploring and isinstance(reference, Course):
            bounds, route = objective.problem.bounds, reference.route.points
            np.clip(bounds, route.min(axis=0) - LEASH, route.max(axis=0) + LEASH, out=bounds)
        warm_start = np.vstack([self._previous[1:], self._previous[-1:]])
        seeds = np.stack([commands, warm_start, np.zeros_like(commands)], axis=-1)
        width = EXPLORING_SPREAD * speed_cap if exploring else max(SPREAD_SHARE * np.abs(commands).max(), LEAST_SPREAD)
        mean, promise = (commands, PROMISE) if trusted else (warm_start, -math.inf)
        spread = np.full_like(commands, width)
        built_in, put = self._device.cost(objective), self._device.put

        def cost(batch: Values) -> Values:
            total = built_in(batch)
            return sum((term(batch) for term in terms.values()), total)

        around = put(mean), put(spread), put(seeds)
        result = self._scout.look(objective, *around) if scouting and self._scout else None
        if result is None or not result.gain < promise:  # or it is NaN
            result = self._optimizer.minimise(cost, *around, deadline, promise)
        best = commands
        if not math.isfinite(result.cost):
            best = np.zeros_like(commands)
        elif result.gain > LEAST_GAIN:
            best = on_host(result.best).astype(float)
        self._previous = best
        return Plan(best, result.iterations, objective, terms, result, best is commands and trusted)

    def _free_energy(self, state: ArmState, sharpness: float) -> tuple[Floats, dict[str, Term]]:
        """The built-in terms' weights in nats, and the further terms: minus each information gain."""
        scales = [sharpness if term in PREFERENCES else GUARD_SHARPNESS * (term != "uncertainty") for term in TERMS]
        terms: dict[str, Term] = (
            {"custom": lambda batch: GUARD_SHARPNESS * self._custom(batch)} if self._custom_cost else {}
        )
        if self._model.members:
            terms["bonus" if self._bonus else "novelty"] = self._novelty
        if not self._bonus:
            terms["salience"] = partial(self._salience, state)
        return self._weights * np.array(scales, np.float32), terms

    def _mean_states(self, batch: Values) -> Array:
        return on_host(self._device.states(self._rollouts, batch).mean(0))

    def _novelty(self, batch: Values) -> Values:
        doubt = model_doubt(self._arm, self._model, self._mean_states(batch), on_host(batch))
        return beside(batch, -(doubt.bonus(self._bonus) if self._bonus else doubt.novelty))

    def _salience(self, state: ArmState, batch: Values) -> Values:
        return beside(batch, -load_salience(self._arm, state, self._mean_states(batch)))

    def _custom(self, batch: Values) -> Values:
        assert self._custom_cost
        return self._custom_cost(self._arm, batch, self._device.states(self._rollouts, batch))

    def cost_terms(self, plan: Plan) -> dict[str, float]:
        """Each term's weighted value for the newest plan."""
        batch = np.repeat(plan.actions[..., None].astype(np.float32), self._samples, axis=-1)
        terms = dict(zip(TERMS, plan.objective.terms(batch)[:, 0].tolist(), strict=True))
        return terms | {name: float(term(batch)[0]) for name, term in plan.further_terms.items()}

    def _objective(
        self,
        start: Array,
        end: Array,
        verified: bool,
        free: FreeSpace,
        commands: Array,
        reference: Array,
        speed_cap: Array,
        weights: Floats,
    ) -> Objective:
        arm, space = self._arm, free.packed
        if self._spheres.body is not free.body:
            self._spheres = SphereModel(free)
        acceleration, period, _ = arm.actuator
        trusted = np.array([start[0], end])
        if verified:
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
            weights=weights,
        )
        return Objective(self._rollouts, problem, speed_cap, CHANGE_SHARE * acceleration * period)
