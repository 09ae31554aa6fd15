"""Commissioning: exercise the arm, calibrate, and go one stage faster, until the configured speed is covered."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Protocol

import numpy as np

from surehand.errors import InputError
from surehand.learning.calibrate import COVERING_STOPS, calibrate
from surehand.learning.episodes import Episode, stop_windows
from surehand.learning.excitation import Excitation
from surehand.messages import JOINTS, ArmState, Array, Verdict
from surehand.models.ensemble import WorldModel
from surehand.robot.arm import Arm
from surehand.safety.calibration import Calibration
from surehand.safety.conformal import check_alpha
from surehand.safety.space import FreeSpace
from surehand.safety.trust import TRIAL_STEP

AMPLITUDES = (0.35, 0.28, 0.2, 0.15)  # rad around the starting pose; the largest that is clear is used
CHECKED_CONFIGURATIONS = 3000
STOPS_AN_EPISODE, LONGEST_EPISODE = 4, 30.0  # and s
SPARE_STOPS = 1.3  # times the 1 / α that a finite bound needs, as a bootstrap sometimes draws fewer
CRAWL, CRAWL_TICKS = 0.01, 4  # rad/s
LEAST_GAIN = 1.06  # in speed, for another stage to be worth its time
HELD_BACK = "If /diagnostics shows missed ticks or a multiplier over 4, remove the cause and commission again."


class Driven(Protocol):
    """A running stack that listens to an outside policy."""

    def next_tick(self) -> tuple[ArmState, Verdict]: ...

    def send(self, velocity: Array) -> None: ...


class Stack(Driven, Protocol):
    def adopt(self, calibration: Calibration, trial: bool) -> None: ...


def clear_amplitude(space: FreeSpace, home: Array) -> float:
    """How far each joint may swing about a pose, rad. The gate still checks every tick."""
    offsets = np.random.default_rng(0).uniform(-1, 1, (CHECKED_CONFIGURATIONS, JOINTS))
    for amplitude in AMPLITUDES:
        slack, constraint = min(space.slack(home + amplitude * offset, 0.0) for offset in offsets)
        if constraint < 0:
            return amplitude
    cause = space.describe(slack, constraint).detail
    raise InputError(f"there is no room to swing each joint by {amplitude} rad: {cause}; guide the arm to an open pose")


def commission(
    stack: Stack, space: FreeSpace, model: WorldModel, alpha: float, report: Callable[[str], None]
) -> Iterator[Calibration]:
    """Yields each stage's calibration. The last is left in force. `space` has the wide margins."""
    check_alpha(alpha)
    arm, (state, verdict) = space.arm, stack.next_tick()
    amplitude = clear_amplitude(space, state.position)
    report(f"Each joint will swing by up to {amplitude} rad.")
    excitation = Excitation(arm, state.position, amplitude, arm.settings.seed)
    episodes = (exercise(stack, excitation, arm.settings.ticks(LONGEST_EPISODE), verdict.epoch) for _ in count())
    covered = 0.0
    while True:
        calibration = calibrate_on(arm, model, episodes, alpha, report)
        yield calibration
        grew, covered = calibration.speed > LEAST_GAIN * covered, calibration.speed
        short = bool((arm.speed_cap(TRIAL_STEP * covered) > LEAST_GAIN * arm.speed_cap(covered)).any())
        stack.adopt(calibration, trial=grew and short)
        if short and not grew:
            report(f"The arm got no faster than {covered:.0%}. {HELD_BACK}")
        if not (grew and short):
            return


def calibrate_on(
    arm: Arm, model: WorldModel, episodes: Iterator[Episode], alpha: float, report: Callable[[str], None]
) -> Calibration:
    """A finite bound from the next episodes, as many as it takes, or an InputError."""
    taken, stops, wanted = [], 0, max(math.ceil(SPARE_STOPS / alpha), 2 * COVERING_STOPS)
    while stops < wanted:
        taken.append(next(episodes))
        stops += len(list(stop_windows(arm, taken[-1])))
        report(f"  {min(stops, wanted)} of {wanted} stops")
        if len(taken) > wanted:
            raise InputError("too few stops were recorded whole: states are being lost, or the gate vetoes")
    calibration = calibrate(arm, model, taken, alpha)
    if math.isinf(calibration.bound):
        raise InputError(f"too few windows were recorded whole for α = {alpha:g}: states are being lost")
    return calibration


def exercise(stack: Driven, excitation: Excitation, longest: int, epoch: int) -> Episode:
    """A few bursts, from rest to rest."""
    states: list[ArmState] = []
    last_stop = excitation.stops + STOPS_AN_EPISODE
    while len(states) < longest:
        state, verdict = watched(stack, epoch)
        states.append(state)
        if excitation.stops >= last_stop and excitation.is_due(state):
            break
        stack.send(excitation.velocity(state, verdict.speed_cap))
    stack.send(np.zeros(JOINTS))
    return states


def watched(stack: Driven, epoch: int) -> tuple[ArmState, Verdict]:
    """The next tick, or an InputError if the arm has been stopped."""
    state, verdict = stack.next_tick()
    if verdict.latched or verdict.epoch != epoch:
        raise InputError(f"the exercise was interrupted: {verdict.detail if verdict.latched else 'a stage restarted'}")
    return state, verdict


def require_motion(stack: Driven, episode: Episode) -> Episode:
    """If the arm stood still throughout, try a crawl, and raise an InputError with the cause if that is vetoed."""
    if not any(state.applied.any() for state in episode):
        stack.send(np.full(JOINTS, CRAWL))
        verdict = [stack.next_tick()[1] for _ in range(CRAWL_TICKS)][-1]
        stack.send(np.zeros(JOINTS))
        if not verdict.admitted:
            raise InputError(f"the gate lets nothing through: {verdict.detail}")
    return episode
