"""Plans that are only asked about."""

from dataclasses import dataclass

import numpy as np

from surehand.errors import ErrorCode, InputError
from surehand.messages import ArmState, Array, Prediction
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.planning.guide import Guide, Halt, fitted_space
from surehand.planning.pilot import CAP_SHARE
from surehand.planning.search import Search
from surehand.planning.targets import goal_error
from surehand.safety.space import FreeSpace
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
        self.search = Search(space, model)
        self._arm, self._model = space.arm, model

    def plan(self, goal: Goal, state: ArmState, space: FreeSpace, speed_cap: Array | None = None) -> Answer:
        """What the planner would do from a state. Raises an InputError for a goal that it cannot reach."""
        arm = self._arm
        if goal.object:
            raise InputError("object: a push is not planned ahead as a whole; send it to planner/move_to")
        still, goal = fitted_space(space, goal, state.position)
        course = Guide(still).course(goal, state.position, arm.settings.seed, Halt())
        if course is None or course.detour:
            raise InputError("a moving obstacle bars the way just now", ErrorCode.NO_ROUTE)
        cap = (arm.speed_cap() if speed_cap is None else speed_cap) * CAP_SHARE * goal.speed_scale
        self.search.forget()
        space = space.but(hands_off=bool(goal.explore))
        plan = self.search.plan(state, course, space, cap, sharpness=goal.sharpness if goal.explore else None)
        prediction = self._model.predict(state_blocks(state), np.vstack([state.applied, plan.actions]))
        reaches_goal = goal_error(arm, goal, prediction.mean[-1]).share(goal) <= 1
        return Answer(plan.actions[0], prediction, self.search.cost_terms(plan), reaches_goal, course.route.points)
