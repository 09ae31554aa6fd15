"""The studies' charts. Each takes one result a seed. They need matplotlib."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from surehand.messages import Array
from surehand.studies.gates import ALPHA, MEASURES, Outcomes
from surehand.studies.horizon import HORIZON
from surehand.studies.intervals import interval
from surehand.studies.plane import RADIUS, Crossing, Plane

Crossings = Sequence[Mapping[str, Crossing]]


def _panels(count: int, height: float = 3.0, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((9, height), dpi=90, layout="constrained")
    return figure, figure.subplots(1, count, **options)


def _bars(axes: Any, values: Mapping[str, Sequence[Any]], scale: float, shift: float = 0.0, **style: Any) -> None:
    mean, low, high = scale * np.array([interval(each) for each in values.values()]).T
    places = np.arange(len(values))
    axes.barh(places + shift, mean, xerr=np.abs([mean - low, high - mean]), **style)
    axes.set(yticks=places, yticklabels=list(values), ylim=(len(values) - 0.5, -0.5))


def paths_chart(plane: Plane, results: Crossings) -> Figure:
    """Every seed's path, over one seed's data and epistemic deviation."""
    figure, panels = _panels(3, sharey=True)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 60)] * 2), axis=-1).reshape(-1, 2)
    doubt = np.sqrt(plane.posterior.predict(np.hstack([grid, np.zeros_like(grid)]))[1].sum(axis=1))
    for axes, name in zip(panels, results[0], strict=False):
        image = axes.imshow(1000 * doubt.reshape(60, 60), extent=(-1, 1, -1, 1), origin="lower", cmap="Oranges")
        axes.plot(*plane.seen.T, ".", color="grey", markersize=1.5)
        axes.add_patch(Circle((0, 0), RADIUS, fill=False, linestyle="--"))
        for each in results:
            axes.plot(*each[name].path.T, color="C0", linewidth=0.8, alpha=0.7)
        axes.set(title=name, xlim=(-1, 1), ylim=(-1, 1), xlabel="m")
    figure.colorbar(image, label="epistemic deviation of a step, mm")
    return figure


def crossings_chart(results: Crossings) -> Figure:
    figure, panels = _panels(3, 0.8 + 0.3 * len(results[0]), sharey=True)
    measures = (
        ("entered", 100, "entered the unseen region, %"),
        ("arrived", 100, "arrived, %"),
        ("seconds", 1, "time, s"),
    )
    for axes, (field, scale, label) in zip(panels, measures, strict=True):
        _bars(axes, {name: [getattr(each[name], field) for each in results] for name in results[0]}, scale)
        axes.set_xlabel(label)
    return figure


def gates_chart(results: Sequence[Outcomes]) -> Figure:
    figure, panels = _panels(3, sharey=True)
    for index, (axes, measure) in enumerate(zip(panels, MEASURES, strict=True)):
        for data, shift in (("no shift", -0.2), ("shift", 0.2)):
            values = {gate: [each[data, gate][index] for each in results] for _, gate in results[0]}
            _bars(axes, values, 100, shift, height=0.4, label=None if index else data)
        axes.set(xlabel=f"{measure}, %", xlim=(0, 100))
    panels[0].axvline(100 * (1 - ALPHA), color="black", linestyle="--", label="promised")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def horizon_chart(results: Mapping[str, Sequence[Array]]) -> Figure:
    """From `growth` on each of two arms."""
    figure, (*panels, ranks) = _panels(3)
    steps = np.arange(1, HORIZON + 1)

    def band(axes: Any, limits: Array, label: str, colour: str) -> None:
        axes.plot(steps, limits[0], color=colour, label=label)
        axes.fill_between(steps, *limits[1:], color=colour, alpha=0.3)
        axes.set(xscale="log", xlabel="steps of 20 ms")
        axes.legend(fontsize="small")

    for axes, (name, each), colour in zip(panels, results.items(), ("C2", "C4"), strict=True):
        error, disagreement, correlation = interval(each).swapaxes(0, 1)
        band(axes, 1000 * error, "true error", "C0")
        band(axes, 1000 * disagreement, "disagreement", "C1")
        band(ranks, correlation, name, colour)
        axes.set(title=name, yscale="log", ylabel="mrad")
    ranks.set(title="rank correlation", ylim=(-0.2, 1))
    return figure
