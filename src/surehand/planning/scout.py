"""A cheap look at whether a search could beat its reference, for the ticks in which it seldom does."""

import copy

from surehand.kernels.lanes import Floats, padded
from surehand.planning.objective import Objective, Rollouts
from surehand.planning.optimizers import Optimizer, Result

SAMPLE_SHARE = 0.25  # of the search's
SHOWN_ROLLOUTS = 8  # elites that the viewer draws, which a scout keeps for it


class Scout:
    """One iteration on fewer samples, with the search's own costs and its whole posterior. It runs on the CPU."""

    def __init__(self, rollouts: Rollouts, seed: int) -> None:
        _, steps, _, samples = rollouts.states.shape
        samples = padded(round(SAMPLE_SHARE * samples))
        self._rollouts = rollouts.with_room_for(samples)
        self._optimizer = Optimizer("random", steps, samples, 1, seed, least_elites=SHOWN_ROLLOUTS)

    def look(self, objective: Objective, mean: Floats, spread: Floats, seeds: Floats) -> Result:
        """As `Optimizer.minimise`, for an objective on the rollouts that the scout was made from."""
        objective = copy.copy(objective)
        objective.rollouts = self._rollouts
        return self._optimizer.minimise(objective, mean, spread, seeds)
