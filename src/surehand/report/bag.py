"""A report's record, from a bag. A bag holds no predictions, so its model makes them again."""

import logging
from pathlib import Path

from surehand.errors import InputError
from surehand.models.card import ModelCard, model_folder
from surehand.models.forecaster import Forecaster
from surehand.models.store import CARD, load_model
from surehand.recording.reader import Run, read_run
from surehand.report.record import Record
from surehand.robot.arm import Arm
from surehand.runtime.trace import decision_row, model_row


def read_bag(path: Path) -> Record:
    run = read_run(path)
    forecaster, period = _forecaster(run), run.settings.period
    verdicts = {(each.session, each.tick): each for each in run.verdicts}
    rows, time, last = [], 0.0, None
    for state in run.states:
        if last:  # ticks count afresh when the driver restarts
            time += period * (state.tick - last.tick if state.session == last.session else 1)
        last = state
        if forecaster:
            forecaster.observe(state)
        if verdict := verdicts.get((state.session, state.tick)):
            rows.append(decision_row(time, state, verdict))
            if forecaster:
                rows[-1] |= model_row(forecaster.history.window(), forecaster.past, period)
    return Record(path, rows, run.settings.model_dump(), run.models)


def _forecaster(run: Run) -> Forecaster | None:
    """With the very model that the run had, or none."""
    try:
        card = ModelCard.read(model_folder(run.settings) / CARD)
        if set(run.models) != {card.hash}:
            raise InputError(f"{model_folder(run.settings)} is not the one model that this run used")
        if card.kind == "torch":
            raise InputError("a bag may not make a report run a model's own code")
        arm = Arm(run.settings.override({"device": "cpu"}))
        return Forecaster(arm, load_model(arm))
    except InputError as error:
        logging.getLogger(__name__).warning(f"the uncertainties and the real error are left out: {error}")
        return None
