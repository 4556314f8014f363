"""Charts of one model or run, and what all figures share."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from riceleaf_tools.metrics import ap

if TYPE_CHECKING:
    from riceleaf_tools.inference.model_card import Header

# Class names are users' text, so dollar signs in them must not start a formula.
matplotlib.rcParams.update({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
matplotlib.rcParams["pdf.fonttype"] = 42  # Journals refuse Type 3 fonts.

NARROW_INCHES = 4.4
LEGEND_CLASSES = 12


def panels(count: int, width: float = 9.6, height: float = 3.3) -> tuple[Figure, Any]:
    figure = Figure((width, height), dpi=110, layout="constrained")
    return figure, figure.subplots(1, count)


def encoded(figure: Figure, kind: str = "png") -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables beside a chart show such names in full.
        figure.savefig(out := io.BytesIO(), format=kind)
    return out.getvalue()


@dataclass(frozen=True)
class Chart:
    """PNGs of one figure for a page."""

    wide: bytes
    narrow: bytes  # For a phone, with the panels below each other.


def for_page(figure: Figure) -> Chart:
    """The figure is left in its narrow form."""
    wide = encoded(figure)
    width, height = figure.get_size_inches()
    if width <= 1.5 * NARROW_INCHES:
        return Chart(wide, wide)
    grid = figure.add_gridspec(len(figure.axes), 1)
    for row, panel in enumerate(figure.axes):
        panel.set_subplotspec(grid[row])
    figure.set_size_inches(NARROW_INCHES, height * (1 + 0.7 * (len(figure.axes) - 1)))
    return Chart(wide, encoded(figure))


def legend_below(figure: Figure, entries: dict[str, Any]) -> None:
    """In as many columns as fit a narrow figure."""
    columns = max(44 // (6 + max(map(len, entries), default=0)), 1)
    figure.legend(entries.values(), entries, frameon=False, loc="outside lower center", ncols=columns, fontsize=9)


def learning(runs: dict[str, "Header"]) -> Figure:
    figure, (loss, score) = panels(2)
    for name, run in runs.items():
        loss.plot([row["step"] for row in run.curve], [row["Loss/total_loss"] for row in run.curve], label=name)
        score.plot([row["step"] for row in run.validations], [row["mAP50"] for row in run.validations], "o-")
    top = max(np.percentile([row["Loss/total_loss"] for row in run.curve], 95) for run in runs.values())
    loss.set(xlabel="step", title="Training loss", ylim=(0, 1.3 * top + 1e-6))
    score.set(xlabel="step", title="Validation mAP50", ylim=(0, 1.02))
    loss.legend(frameon=False)
    return figure


def precision_recall(matches: dict[str, ap.Matches]) -> Figure:
    figure, pair = panels(2, height=3.6)
    curves = {name: match.precision() for name, match in matches.items() if match.truths.sum()}
    for panel, at in zip(pair, (ap.AT_50, ap.AT_70), strict=True):
        lines = [panel.plot(ap.RECALLS, curve[at])[0] for curve in curves.values()]
        panel.set(xlabel="recall", ylabel="precision", title=f"IoU {ap.IOUS[at]:.1f}", xlim=(0, 1), ylim=(0, 1.02))
    legend_below(figure, dict(list(zip(curves, lines, strict=True))[:LEGEND_CLASSES]))
    return figure


def confusion(counts: Sequence[Sequence[int]], classes: Sequence[str], title: str, nothing: str) -> Figure:
    side = min(3.2 + 0.45 * len(classes), 20)
    table = np.array(counts)
    figure, panel = panels(1, side + 0.8, side)
    fractions = table / np.maximum(table.sum(1, keepdims=True), 1)
    panel.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(table):
        if count:
            panel.text(
                column, row, count, ha="center", va="center", color="white" if fractions[row, column] > 0.5 else "black"
            )
    panel.set_xticks(range(len(table)), [*classes, nothing], rotation=30, ha="right")
    panel.set_yticks(range(len(table)), [*classes, "no lesion"])
    panel.set(xlabel="detected as", ylabel="truth", title=title)
    return figure


def gan_curves(curve: Sequence[dict[str, float]]) -> Figure:
    figure, (loss, ada) = panels(2, height=2.8)
    for panel, key, name in [
        (loss, "generator_loss", "generator"),
        (loss, "discriminator_loss", "discriminator"),
        (ada, "p", "augmentation probability p"),
        (ada, "real_signs", "mean sign of D(real)"),
    ]:
        panel.plot([row["kimg"] for row in curve], [row[key] for row in curve], label=name)
        panel.legend(edgecolor="none", fontsize=9)
    loss.set(xlabel="kimg", title="GAN losses")
    ada.set(xlabel="kimg", title="Adaptive augmentation")
    return figure
