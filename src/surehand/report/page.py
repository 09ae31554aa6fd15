"""Puts the page together."""

from collections import defaultdict
from pathlib import Path

import jinja2
import numpy as np

from surehand.errors import InputError
from surehand.recording.reader import is_bag
from surehand.report.bag import read_bag
from surehand.report.charts import STAGES, charts
from surehand.report.record import Record, read_folder
from surehand.runtime.trace import Row


def write_report(run: Path, out: Path | None) -> Path:
    """Write the page about a run's folder or a bag, by default into that folder, and return its path."""
    record = read_bag(run) if is_bag(run) else read_folder(run)
    page, out = render(record, run.resolve().name), out or (run if run.is_dir() else run.parent) / "report.html"
    try:
        out.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from None
    return out


def render(record: Record, title: str) -> str:
    time, score = record.column("t"), record.column("score")
    if not len(time) or np.isnan(time).any():
        raise InputError(f"{record.source}: expected at least one tick, and a time for each")
    vetoes: dict[str, list[Row]] = defaultdict(list)
    for row in record.rows:
        if row["verdict"] == "vetoed":
            vetoes[row["reason"]].append(row)
    latencies = {stage: record.column(name) for stage, name in STAGES.items()}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("surehand", "report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=title,
        record=record,
        duration=time[-1] - time[0],
        vetoes=sorted(vetoes.items(), key=lambda pair: -len(pair[1])),
        veto_count=sum(map(len, vetoes.values())),
        windows=int(np.isfinite(score).sum()),
        misses=int((score > record.bound_in_force()).sum()),
        latencies={k: np.percentile(v[v > 0], [50, 99, 100]) for k, v in latencies.items() if (v > 0).any()},
        charts=charts(record),
    )
