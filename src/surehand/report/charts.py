"""The report's charts. No text of a user's gets into one."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from surehand.messages import JOINTS, Array
from surehand.report.record import Record
from surehand.runtime.trace import COST_COLUMNS

STAGES = {
    "estimator": "estimate_ms",
    "planner": "plan_ms",
    "world model": "forecast_ms",
    "gate": "gate_ms",
    "guide (off the tick)": "guide_ms",
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    image: str  # a data URL; empty if the run has none of its values


def charts(record: Record) -> list[Chart]:
    column = record.column
    time, vetoed = column("t"), np.array([row["verdict"] == "vetoed" for row in record.rows])

    def chart(title: str, caption: str, unit: str, series: dict[str, Array], log: bool = False) -> Chart:
        series = {name: np.where(values > 0, values, np.nan) if log else values for name, values in series.items()}
        series = {name: values for name, values in series.items() if np.isfinite(values).any()}
        return Chart(title, caption, _plot(time, series, unit, log, vetoed) if series else "")

    # The command of one row has taken effect by the next.
    lag = {f"joint {n}": np.r_[np.nan, column(f"dq{n}")[1:] - column(f"u{n}")[:-1]] for n in range(1, JOINTS + 1)}
    errors = {name.replace("_", " "): 1000 * column(name) for name in ("aleatoric", "epistemic", "model_error")}
    return [
        chart("Distance to the goal", "From the TCP.", "mm", {"distance": 1000 * column("goal_distance")}, log=True),
        chart("Tracking", "Each joint's measured velocity, less the command of the tick before.", "rad/s", lag),
        chart(
            "Clearance",
            "From the arm to the nearest obstacle, floor or workspace wall, and from the tube to its tightest limit, "
            "which may be the arm itself. Neither is followed beyond 250.",
            "mm, or mrad at a joint limit",
            {"arm to scene": 1000 * column("clearance"), "tube to limit": 1000 * column("margin")},
        ),
        chart(
            "Uncertainty",
            "The largest standard deviations and real error over each window in motion. "
            "More data lowers the epistemic part, and not the aleatoric.",
            "mrad",
            errors,
            log=True,
        ),
        chart(
            "Bound against real error",
            "The largest error of each window in motion, in the model's own standard deviations. "
            "Above the bound it is a miss.",
            "σ",
            {"real error": column("score"), "bound": record.bound_in_force()},
        ),
        chart(
            "Cost terms",
            "The weighted terms of each tick's plan. Those that stay at zero are left out.",
            "cost",
            {name.removeprefix("cost_"): column(name) for name in COST_COLUMNS},
            log=True,
        ),
        chart("Latency", "Each stage's work on a tick.", "ms", {k: column(v) for k, v in STAGES.items()}, log=True),
    ]


def _plot(time: Array, series: dict[str, Array], unit: str, log: bool, vetoed: NDArray[np.bool_]) -> str:
    figure = Figure(figsize=(9, 2.5))
    axes = figure.subplots()
    for name, values in series.items():
        known = np.pad(np.isfinite(values), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]  # a line would not show these
        axes.plot(time, values, label=name, linewidth=1, marker=".", markevery=alone)
    if vetoed.any():
        axes.vlines(time[vetoed], 0, 1, transform=axes.get_xaxis_transform(), color="#f8d0d0", label="veto", zorder=0)
    axes.set(xlabel="s", ylabel=unit, yscale="log" if log else "linear", xlim=(0, max(np.nanmax(time), 0.1)))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    figure.subplots_adjust(left=0.11, right=0.82, bottom=0.18, top=0.96)  # the same in each, so that times line up
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
