"""`survey.html`: the plots as charts and a table, and every mask for a person to check."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from riceleaf.reports import charts, pages
from riceleaf_tools.severity import grades
from riceleaf_tools.severity.summaries import SYMPTOMATIC, Row
from riceleaf_tools.vision import images

EMBEDDED = 48  # Overlays that the page carries itself. It links to the others.
THUMBNAIL = 480
ROWS_IN_CHART = 60
MOST_NAMED_CURVES = 10  # There are no more colours.
INK = "#2f6b2f"


def render(
    photos: Sequence[Row], plots: Sequence[Row], warnings: Sequence[str], overlays: Mapping[str, Path], out: Path
) -> bytes:
    measured = sorted((row for row in photos if row["severity"] is not None), key=lambda row: row["certainty"])
    unmeasured = [row for row in photos if row["severity"] is None]
    latest = list({row["plot"]: row for row in sorted(plots, key=lambda row: row["date"] is not None)}.values())
    starts = range(0, len(latest), ROWS_IN_CHART)
    return pages.render(
        "survey.html",
        count=len(photos),
        plots=plots,
        plot_count=len(latest),
        has_dates=any(row["date"] is not None for row in plots),
        warnings=warnings,
        by_plot=[plots_chart(latest[start : start + ROWS_IN_CHART], latest) for start in starts],
        progress=progress_chart(plots),
        measured=_figures(measured, overlays, out, EMBEDDED),
        unmeasured=_figures(unmeasured, overlays, out, EMBEDDED // 4),
        symptomatic=SYMPTOMATIC,
        grades_source=grades.SOURCE,
    )


def _figures(rows: Sequence[Row], overlays: Mapping[str, Path], out: Path, embedded: int) -> list[dict[str, Any]]:
    figures = []
    for index, row in enumerate(rows):
        path = overlays[row["file"]]
        pixels = images.limit(images.read(path).pixels, THUMBNAIL) if index < embedded else None
        figures.append({"row": row, "link": quote(os.fsencode(path.relative_to(out).as_posix())), "pixels": pixels})
    return figures


def _label(plot: str) -> str:
    plot = plot.encode(errors="replace").decode()
    return plot if len(plot) <= 28 else f"…{plot[-27:]}"


def _column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], float)


def plots_chart(rows: Sequence[Row], every: Sequence[Row]) -> bytes:
    """`every` sets the scale, so that the charts of a large trial can be compared."""
    figure, (incidence, severity) = charts.panels(2, height=1.2 + 0.26 * len(rows))
    places = np.arange(len(rows))
    least = _column(rows, "incidence_min")
    incidence.barh(places, _column(rows, "incidence_max") - least, 0.7, least, color="#f0d9a8")
    for panel, name in ((incidence, "incidence"), (severity, "severity")):
        panel.hlines(places, _column(rows, f"{name}_low"), _column(rows, f"{name}_high"), INK)
        panel.plot(_column(rows, name), places, "o", color=INK, clip_on=False)
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.grid(axis="x", color="#e3e8e3")
        panel.set_axisbelow(True)
    highest = max(row["severity_high"] or row["severity"] or 0 for row in every)
    incidence.set(title="Incidence", xlabel="% of photos diagnosed with a disease", xlim=(0, 100))
    severity.set(title="Mean severity", xlabel="% of leaf area", xlim=(0, max(1.05 * highest, 1)))
    incidence.set_yticks(places, [_label(row["plot"]) for row in rows])
    severity.set_yticks(places, [""] * len(rows))
    return charts.encoded(figure)


def progress_chart(plots: Sequence[Row]) -> bytes | None:
    curves = defaultdict(list)
    for row in plots:
        if row["date"] is not None and row["severity"] is not None:
            curves[row["plot"]].append(row)
    if all(len(rows) < 2 for rows in curves.values()):
        return None
    figure, panel = charts.panels(1, height=3.8)
    lines = []
    for rows in curves.values():
        lines += panel.plot([row["date"] for row in rows], _column(rows, "severity"), "o-", clip_on=False)
    panel.set(title="Disease progress", ylabel="mean severity, %", ylim=(0, None))
    panel.tick_params("x", labelrotation=30)
    if len(curves) <= MOST_NAMED_CURVES:
        figure.legend(lines, list(map(_label, curves)), frameon=False, loc="outside right upper")
    return charts.encoded(figure)
