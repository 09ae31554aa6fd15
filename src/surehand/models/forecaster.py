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
    def __init__(self, arm: Arm, model: WorldModel) -> None:
        self.model = model
        self.history = History(arm.window)
        self._arm = arm
        self.past = NO_PREDICTION
        model.predict(np.zeros(model.state_size), np.zeros((1, JOINTS)))  # compiles before the first tick

    def observe(self, state: ArmState) -> None:
        if self.history.add(state):
            self._look_back()

    def swap(self, model: WorldModel) -> None:
        self.model = model
        self._look_back()

    def _look_back(self) -> None:
        window = self.history.window()
        self.past = self.model.predict(state_blocks(window.start), window.actions) if window else NO_PREDICTION

    def forecast(self, proposal: Proposal) -> Forecast | None:
        """None unless the proposal was made from the newest state: it may be late, or have overtaken its state."""
        state = self.history.newest
        if state is None or (state.session, state.tick) != (proposal.session, proposal.tick):
            return None
        future = self.model.predict(state_blocks(state), stopping_actions(self._arm, state, proposal.action))
        return Forecast(proposal, self.model.hash, future, self.past)
