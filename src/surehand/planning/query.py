"""Plans that are only asked about."""

from dataclasses import dataclass

import numpy as np

from surehand.kernels.route import connect, round_corners, shorten
from surehand.messages import ArmState, Array, Prediction
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.planning.guide import Guide, Halt
from surehand.planning.pilot import CAP_SHARE
from surehand.planning.search import Search
from surehand.planning.targets import goal_error
from surehand.safety.space import FreeSpace
from surehand.safety.tube import NO_ROOM
from surehand.scene.goals import Goal


@dataclass(frozen=True)
class Answer:
    first_action: Array
    prediction: Prediction  # of the command in flight, then of the plan
    cost_terms: dict[str, float]
    reaches_goal: bool  # the prediction ends within the goal's tolerances
    route: Array  # (n, 7), all the way to the goal


class Query:
    def __init__(self, space: FreeSpace, model: WorldModel) -> None:
        self._arm, self._model = space.arm, model
        self._guide, self._search = Guide(space), Search(space, model)

    def plan(self, goal: Goal, state: ArmState, speed_cap: Array | None = None) -> Answer:
        """What the planner would do from a state. Raises an InputError for a goal that it cannot reach."""
        arm, seed = self._arm, self._arm.settings.seed
        arm.check_within_limits(state.position, "state")
        targets = self._guide.targets.all(goal, state.position, seed)
        course = self._guide.course(state.position, targets, seed, Halt())
        cap = (arm.speed_cap() if speed_cap is None else speed_cap) * CAP_SHARE * goal.speed_scale
        self._search.forget()
        plan = self._search.plan(state, course, 0.0, cap)
        prediction = self._model.predict(state_blocks(state), np.vstack([state.applied, plan.actions]))
        reaches_goal = goal_error(arm, goal, prediction.mean[-1]).share(goal) <= 1
        return Answer(plan.actions[0], prediction, self._search.cost_terms(plan), reaches_goal, course.route.points)

    def warm_up(self, state: ArmState) -> None:
        """Run every kernel of the guide and the search once, so that none compiles inside a tick."""
        guide, space, here = self._guide, self._guide.space.packed, state.position
        goal, path = Goal(position=(0.4, 0.0, 0.4)), np.array([here, here])
        guide.targets.nearby(goal, here)
        goal_error(self._arm, goal, here)
        connect(space, NO_ROOM, here, path, 0, 0, Halt().flag)
        course = guide.timed(round_corners(space, NO_ROOM, shorten(space, NO_ROOM, path, 0)))
        guide.straight(here, here)
        self._search.plan(state, course, 0.0, self._arm.speed_cap())
