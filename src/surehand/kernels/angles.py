"""Rollouts of a state that ends in the sines and then the cosines of its own angles."""

from typing import Any

from surehand.kernels.compile import lean
from surehand.kernels.lanes import WIDTH, Floats, load, sincos, store
from surehand.kernels.rollout import Dynamics, rollout


@lean
def _roll(
    angles: Any,
    dynamics: Dynamics,
    start: Floats,
    actions: Floats,
    members: Any,
    noise: Floats,
    states: Floats,
    variances: Floats,
) -> None:
    steps, sines = len(actions), len(start) - 2 * len(angles)
    for at in range(len(states)):
        particle, step = at // steps, at % steps
        before = states[at - 1, 0] if step else start
        rollout(
            dynamics,
            before,
            actions[step : step + 1],
            members[particle : particle + 1],
            noise[at : at + 1],
            states[at : at + 1],
            variances[at : at + 1],
        )
        for i in range(len(angles)):
            for sample in range(0, states.shape[3], WIDTH):
                sine, cosine = sincos(load(states, (at, 0, angles[i], sample)))
                store(states, (at, 0, sines + i, sample), sine)
                store(states, (at, 0, sines + len(angles) + i, sample), cosine)


def rollout_with_angles(
    angles: Any, dynamics: Dynamics, start: Floats, actions: Floats, members: Any, *by_step: Floats
) -> None:
    """As `rollout`, renewing after each step the sines and cosines of the state's numbers at the indices `angles`."""
    one_step_each = (each.reshape(each.shape[0] * each.shape[1], 1, *each.shape[2:]) for each in by_step)
    _roll(angles, dynamics, start, actions, members, *one_step_each)
