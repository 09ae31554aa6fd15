"""Expected free energy against other ways to explore, on the arm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from surehand.estimation.history import Window
from surehand.learning.collect import provisional
from surehand.learning.datasets import with_window
from surehand.learning.episodes import Episode, moving_windows
from surehand.learning.explore import explorations
from surehand.learning.explorer import Explorer, Playground
from surehand.learning.learn import SimulatedStack, exercises, lasting, surveyed
from surehand.messages import JOINTS, ArmState, Array
from surehand.models.ensemble import WorldModel
from surehand.planning.free_energy import Doubt
from surehand.robot.arm import Arm
from surehand.runtime.lockstep import Lockstep, Tick
from surehand.scene.goals import Goal
from surehand.scene.obstacles import Scene
from surehand.settings import READY, Settings
from surehand.studies.loaded_arm import LOADED, SETTLING_TIME

LOOK_AHEAD, RUN_UP = 0.3, 0.24  # s
JOLTS = np.array([3.0, 3.0, 3.0, 3.0, 0.5, 0.5, 0.2])  # N m, standard deviations in the noisy half
TOTAL_VARIANCE_WEIGHT = 1e7  # for each rad²: it makes the bonus about as large as the novelty
EXPLORING_TIME, WATCHED_TIME = 3.0, 8.0  # s
MASS_SHARE, CENTRE_ERROR = 0.05, 0.01  # within which a load counts as identified; the second in m


@contextmanager
def _settled(seed: int) -> Iterator[tuple[SimulatedStack, Playground]]:
    settings = LOADED.override({"seed": seed})
    with SimulatedStack(settings, WorldModel.prior(Arm(settings))) as stack:
        for _ in range(settings.ticks(SETTLING_TIME)):
            stack.step()
        yield stack, surveyed(stack, stack.space, lambda _: None)


def _total_variance(doubt: Doubt) -> Array:
    return TOTAL_VARIANCE_WEIGHT * (doubt.noise + doubt.epistemic)[:, :JOINTS].sum(axis=(1, 2))


class _FlatOut(Explorer):
    """A harder baseline than even draws: each joint goes at full speed, either way."""

    def _random_burst(self) -> Array:
        return np.sign(super()._random_burst())


EXPLORERS: dict[str, Callable[[Playground], Explorer]] = {
    "free energy": Explorer,
    "total variance": partial(Explorer, worth=_total_variance),
    "random actions": Explorer,
    "random at full speed": _FlatOut,
}


def collected(seed: int, way: str, seconds: float, noisy: bool = False) -> list[Episode]:
    """By one of EXPLORERS, or by "random exercise". If `noisy`, the arm is jolted wherever joint 1 is positive,
    which is half of the playground."""
    with _settled(seed) as (stack, ground):
        random = np.random.default_rng(seed)

        def jolt(tick: Tick) -> None:
            stack.backend.push[:] = (tick.state.position[0] > 0) * JOLTS * random.standard_normal(JOINTS)

        stack.on_tick = jolt if noisy else None
        if way not in EXPLORERS:
            return lasting(stack.arm, exercises(stack, ground), seconds)
        return lasting(stack.arm, explorations(stack, EXPLORERS[way](ground), not way.startswith("random")), seconds)


def uniform_windows(seed: int, count: int) -> list[Window]:
    """Each starts near a pose and a velocity, and holds a command, all drawn evenly from the playground."""
    random, windows = np.random.default_rng(seed), []
    with _settled(seed) as (stack, ground):
        ticks, cap, state = stack.arm.settings.ticks, stack.arm.speed_cap(), stack.next_tick()[0]
        for _ in range(count):
            before, command = random.uniform(-cap, cap, (2, JOINTS))
            start = ground.home + random.uniform(-ground.amplitude, ground.amplitude, JOINTS) - RUN_UP * before
            for _ in range(ticks(3.0)):
                if np.abs(start - state.position).max() < 0.04:
                    break
                stack.send(np.clip(6 * (start - state.position), -cap, cap))
                state = stack.next_tick()[0]
            states = []
            for velocity in [before] * ticks(RUN_UP) + [command] * (ticks(LOOK_AHEAD) + 1):
                stack.send(velocity)
                states.append(state := stack.next_tick()[0])
            windows.append(Window.of(states[ticks(RUN_UP) :]))
    return windows


def planned_windows(seed: int, count: int) -> list[Window]:
    """From the planner's moves between random poses of the playground."""
    random, settings, states = np.random.default_rng(seed), LOADED.override({"seed": seed}), []
    prior = WorldModel.prior(Arm(settings))
    with Lockstep(settings, Scene(), prior, provisional(settings, prior)) as stack:
        stack.on_tick = lambda tick: states.append(tick.state)
        while len(states) < count * settings.ticks(LOOK_AHEAD):
            joints = tuple(READY + random.uniform(-0.35, 0.35, JOINTS))
            stack.move_to(Goal(joints=joints, joint_tolerance=0.05, speed_scale=random.uniform(0.4, 1)), 6.0)
    return list(moving_windows(Arm(with_window(settings, LOOK_AHEAD)), states[settings.ticks(SETTLING_TIME) :]))


def identification(seed: int, explore: bool) -> tuple[float, float, bool]:
    """On the stiff arm with a random load, sent to a random goal: the time from which the belief stays right, s,
    the furthest that a joint strays beyond the start and the goal, rad, and whether the goal was reached."""
    random = np.random.default_rng(seed)
    mass, centre, goal = (
        random.uniform(0.5, 1.5),
        random.uniform(-0.05, 0.05, 3),
        READY + random.uniform(-0.5, 0.5, JOINTS),
    )
    settings = Settings(seed=seed).override({"sim.payload": mass, "sim.payload_centre": tuple(centre)})
    states: list[ArmState] = []
    with Lockstep(settings, Scene()) as stack:
        stack.on_tick = lambda tick: states.append(tick.state)
        outcome = stack.move_to(Goal(joints=tuple(goal), explore=EXPLORING_TIME * explore)).outcome
        while len(states) < settings.ticks(WATCHED_TIME):
            stack.step()
    loads = np.array([state.load for state in states[: settings.ticks(WATCHED_TIME)]])
    wrong = np.abs(loads[:, 0] - mass) > MASS_SHARE * mass
    wrong |= np.linalg.norm(loads[:, 1:] - loads[:, :1] * centre, axis=1) > CENTRE_ERROR * loads[:, 0]
    path = np.array([state.position for state in states])
    strayed = np.abs(path - path.clip(np.minimum(READY, goal), np.maximum(READY, goal))).max()
    return (np.flatnonzero(np.r_[True, wrong])[-1] * settings.period, strayed, outcome is not None and not outcome.code)
