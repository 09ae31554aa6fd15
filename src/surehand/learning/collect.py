"""Episodes from the simulator, in closed loop through the gate."""

from collections.abc import Iterator

import numpy as np

from surehand.errors import InputError
from surehand.learning.episodes import Episode
from surehand.learning.excitation import Excitation
from surehand.messages import ArmState
from surehand.models.ensemble import WorldModel
from surehand.planning.policies import joint_velocity
from surehand.runtime.lockstep import Lockstep
from surehand.safety.calibration import Bound, Calibration, Context
from surehand.safety.trust import COMMISSIONING_BOUND, DEFAULT_ALPHA
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import Settings

EXCITATION_TIME, AMPLITUDE = 5.0, 0.8  # s and rad
LATE_CHANCE = 0.01
PROVISIONAL_BOUND = COMMISSIONING_BOUND / 5


def provisional(settings: Settings, model: WorldModel) -> Calibration:
    """A bound to collect under. It is never saved, and only the simulator runs under it."""
    bound = Bound(score=PROVISIONAL_BOUND, windows=0)
    return Calibration(
        model=model.hash, context=Context.of(settings), alpha=DEFAULT_ALPHA, speed=1.0, moving=bound, stops=bound
    )


def collect(
    settings: Settings, model: WorldModel, calibration: Calibration, count: int, seed: int
) -> Iterator[Episode]:
    """Each episode is a planned move to a random configuration, then an excitation there. Some ticks are late."""
    random = np.random.default_rng(seed)
    with Lockstep(settings.override({"seed": seed, "source": "planner"}), Scene(), model, calibration) as stack:
        states: list[ArmState] = []
        stack.on_tick = lambda tick: states.append(tick.state)
        planner, arm = stack.planner, stack.arm
        for _ in range(count):
            planner.select_source("planner")
            while len(states) < arm.window:  # a goal in collision ends at once
                joints = random.uniform(arm.limits.lower + 0.3, arm.limits.upper - 0.3)
                move = planner.move(Goal(joints=tuple(joints), speed_scale=min(1.0, random.uniform(0.4, 2))))
                while move.outcome is None:
                    stack.step(late=random.random() < LATE_CHANCE)
                _require_unlatched(stack)
            planner.select_source("policy")
            excitation = Excitation(arm, states[-1].position, AMPLITUDE, int(random.integers(2**32)))
            for _ in range(settings.ticks(EXCITATION_TIME)):
                _require_unlatched(stack)
                planner.policy(joint_velocity(excitation.velocity(states[-1], stack.gate.trust.speed_cap)), stack.time)
                stack.step(late=random.random() < LATE_CHANCE)
            yield states.copy()
            states.clear()


def _require_unlatched(stack: Lockstep) -> None:
    if stack.gate.latch:
        raise InputError(f"the gate latched while collecting: {stack.gate.latch.detail}")
