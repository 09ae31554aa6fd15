"""A cost of your own: keep the TCP slow while it is low.

surehand run sim/tasks/over_the_wall.yaml --out runs --set planner.cost=examples/custom_cost.py:slow_when_low
"""

from torch import Tensor

from surehand.planning.custom_cost import Candidates

LOW, SLOW = 0.3, 0.15  # m and m/s


def slow_when_low(plans: Candidates) -> Tensor:
    """One cost for each sample. Trailing the route by a radian costs about 1."""
    position = plans.tcp[:, :, 3]  # (steps, 3, samples)
    speed = position.diff(dim=0).norm(dim=1) / plans.arm.settings.period
    return 30 * ((speed - SLOW).relu() * (position[1:, 2] < LOW)).mean(dim=0)
