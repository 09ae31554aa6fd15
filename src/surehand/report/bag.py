"""A report's record, from a bag. A bag holds no predictions, so its model makes them again."""

import logging
from pathlib import Path

from surehand.errors import InputError
from surehand.estimation.history import History, Window
from surehand.models.card import ModelCard, model_folder
from surehand.models.ensemble import WorldModel
from surehand.models.store import CARD, load_model
from surehand.recording.reader import Run, read_run
from surehand.report.record import Record
from surehand.robot.arm import Arm
from surehand.runtime.trace import Row, decision_row, model_row

BATCH = 256  # windows that are predicted together


def read_bag(path: Path) -> Record:
    run = read_run(path)
    model, period, history = _model(run), run.settings.period, History(run.settings.ticks(run.settings.gate.window))
    verdicts = {(each.session, each.tick): each for each in run.verdicts}
    rows, time, last = [], 0.0, None
    waiting: list[tuple[Row, Window]] = []
    for state in run.states:
        if last:  # ticks count afresh when the driver restarts
            time += period * (state.tick - last.tick if state.session == last.session else 1)
        last = state
        history.add(state)
        if verdict := verdicts.get((state.session, state.tick)):
            rows.append(decision_row(time, state, verdict))
            if model and (window := history.window):
                waiting.append((rows[-1], window))
        if model and (len(waiting) == BATCH or state is run.states[-1]):
            for (row, window), past in zip(waiting, model.predict_windows([each for _, each in waiting]), strict=True):
                row |= model_row(window, past, period)
            waiting.clear()
    return Record(path, rows, run.settings.model_dump(), run.models)


def _model(run: Run) -> WorldModel | None:
    """The very one that the run had, or none."""
    try:
        card = ModelCard.read(model_folder(run.settings) / CARD)
        if set(run.models) != {card.hash}:
            raise InputError(f"{model_folder(run.settings)} is not the one model that this run used")
        if card.kind == "torch":
            raise InputError("a bag may not make a report run a model's own code")
        return load_model(Arm(run.settings.override({"device": "cpu"})))
    except InputError as error:
        logging.getLogger(__name__).warning(f"the uncertainties and the real error are left out: {error}")
        return None
