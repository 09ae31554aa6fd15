"""The world-model stage: forecasts each proposal, and predicts each finished window after the fact."""

import numpy as np

from surehand.estimation.history import History
from surehand.messages import JOINTS, ArmState, Array, Forecast, Prediction, Proposal
from surehand.models.ensemble import WorldModel, state_blocks
from surehand.robot.arm import Arm

NO_PREDICTION = Prediction(*np.empty((4, 0, JOINTS)))


def stopping_actions(arm: Arm, state: ArmState, action: Array) -> Array:
    """(window, 7): the command in flight, the action for the dead-man time, then a stop."""
    actions = np.zeros((arm.window, JOINTS))
    actions[0], actions[1 : 1 + arm.hold] = state.applied, action
    return actions


class Forecaster:
    """`model` may be replaced between any two calls."""

    def __init__(self, arm: Arm, model: WorldModel) -> None:
        self.model = model
        self.history = History(arm.window)
        self._arm = arm
        model.predict(np.zeros(model.state_size), np.zeros((1, JOINTS)))  # compiles before the first tick

    def observe(self, state: ArmState) -> None:
        self.history.add(state)

    def forecast(self, proposal: Proposal) -> Forecast | None:
        """None unless the proposal was made from the newest state: it may be late, or have overtaken its state."""
        state = self.history.newest
        if state is None or (state.session, state.tick) != (proposal.session, proposal.tick):
            return None
        starts, actions = [state], [stopping_actions(self._arm, state, proposal.action)]
        if window := self.history.window:
            starts.append(window.start)
            actions.append(window.actions)
        future, *past = self.model.predict_each(list(map(state_blocks, starts)), actions)
        return Forecast(proposal, self.model.hash, future, past[0] if past else NO_PREDICTION)
