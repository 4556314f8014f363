"""A study's figures."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from riceleaf.pipeline.plan import CLEAN, STANDARD, load_photos
from riceleaf.reports import charts
from riceleaf.study.outcomes import Outcomes, Pair
from riceleaf_tools.util import files

ROLES = {"left out": "#ffffff", "train": "#b9d7b9", "val": "#f0b050", "test": "#2f5d8a"}


def _wrapped(name: str) -> str:
    """So that a long name leaves room for its panel."""
    return textwrap.fill(name.replace("_", " "), 16)


def _curve(study: Outcomes, pair: Pair, key: str, panel: Axes, label: str) -> None:
    """The mean over folds and seeds, with a band of one standard deviation."""
    curves = [(one.curve("step"), one.curve(key)) for one in study.each(pair)]
    steps = curves[0][0]
    values = np.array([np.interp(steps, *curve) for curve in curves])
    mean = values.mean(0)
    spread = values.std(0, ddof=min(len(values) - 1, 1))
    [line] = panel.plot(steps, mean, "o-", markersize=3, label=label)
    panel.fill_between(steps, mean - spread, mean + spread, color=line.get_color(), alpha=0.15, linewidth=0)


def gains(study: Outcomes) -> Figure:
    figure, panel = charts.panels(1, height=2 + 0.55 * len(study.comparisons))
    for row, one in enumerate(study.comparisons):
        each = (study.map50((one.detector, one.arm)) - study.map50((one.detector, STANDARD))).ravel()
        panel.plot(each, np.full(len(each), row - 0.25), "|", color="grey", label="each training")
        if one.test.p is not None:
            panel.plot([one.test.low, one.test.high], [row, row], color="C0", label="95% interval")
        panel.plot(one.scenes, [row, row], color="C0", linewidth=6, alpha=0.4, label="from scenes alone")
        panel.plot(one.test.mean, row, "o", color="C0")
    panel.set_xlim(*np.clip(panel.get_xlim(), -1, 1))  # Few folds give intervals past what mAP50 can change by.
    panel.axvline(0, color="black", linewidth=0.8)
    names = [f"{one.detector}: {one.arm}" if len(study.plan.steps) > 1 else one.arm for one in study.comparisons]
    panel.set_yticks(range(len(names)), list(map(_wrapped, names)))
    panel.set(xlabel="gain in mAP50 over the standard arm", ylim=(len(names) - 0.4, -0.7))
    entries = {label: handle for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)}
    charts.legend_below(figure, entries)
    return figure


def learning(study: Outcomes, detector: str) -> Figure:
    figure, panels = charts.panels(3, height=3.8)
    titles = {"train_loss": "Loss on real training photos", "val_loss": "Validation loss", "mAP50": "Validation mAP50"}
    for panel, (key, title) in zip(panels, titles.items(), strict=True):
        for arm in study.plan.arms:
            _curve(study, (detector, arm), key, panel, arm)
        panel.set(xlabel="step", title=title)
    charts.legend_below(figure, {str(line.get_label()): line for line in panels[0].lines})
    return figure


def least_losses(study: Outcomes, detector: str) -> Figure:
    arms = list(study.plan.arms)
    figure, panels = charts.panels(2, height=1.4 + 0.5 * len(arms))
    for panel, split, title in zip(panels, ("train", "val"), ("training", "validation"), strict=True):
        panel.boxplot([study.least_loss((detector, arm), split).ravel() for arm in arms], orientation="horizontal")
        panel.set_yticks(range(1, len(arms) + 1), list(map(_wrapped, arms)))
        panel.set(title=f"Minimum {title} loss", ylim=(len(arms) + 0.5, 0.5))
    return figure


def backbones(study: Outcomes) -> Figure:
    figure, panel = charts.panels(1, 6.4)
    for detector in study.plan.steps:
        _curve(study, (detector, STANDARD), "diagnosis", panel, detector)
    panel.set(xlabel="step", title="Right diagnoses on validation", ylim=(0, 1.02))
    panel.legend(frameon=False)
    return figure


def folds(study: Outcomes) -> Figure:
    """The role of each scene, class by class."""
    folds = [[photo for photo in load_photos(Path(fold)) if photo.boxes is not None] for fold in study.folds]
    roles = [{photo.scene: list(ROLES).index(photo.split or "") for photo in some} for some in folds]
    image_classes = {photo.scene: photo.image_class or "no lesion" for some in folds for photo in some}
    scenes = sorted(
        image_classes, key=lambda scene: (image_classes[scene], [role.get(scene) != len(ROLES) - 1 for role in roles])
    )
    figure, panel = charts.panels(1, height=1.7 + 0.3 * len(folds))
    cells = [[role.get(scene, 0) for scene in scenes] for role in roles]
    colours = ListedColormap(list(ROLES.values()))
    panel.imshow(cells, colours, aspect="auto", vmin=0, vmax=len(ROLES) - 1, interpolation="nearest")
    names, starts, counts = np.unique([image_classes[scene] for scene in scenes], return_index=True, return_counts=True)
    panel.vlines(starts[1:] - 0.5, -0.5, len(folds) - 0.5, color="black")
    panel.set_xticks(starts + counts / 2 - 0.5, names, rotation=0 if len(names) < 7 else 90)
    panel.set_yticks(range(len(folds)), study.folds)
    panel.set(title=f"The role of each of {len(scenes)} scenes")
    charts.legend_below(figure, {name: Patch(facecolor=colour, edgecolor="grey") for name, colour in ROLES.items()})
    return figure


def gan_progress(study: Outcomes) -> Figure:
    figure, panels = charts.panels(len(study.plan.gans), height=2.8)
    for panel, name in zip(np.atleast_1d(panels), study.plan.gans, strict=True):
        for fold in study.folds:
            scored = [row for row in files.read_json(Path(fold, name, "training.json"))["curve"] if "kid" in row]
            panel.plot([row["kimg"] for row in scored], [row["kid"] for row in scored], "o-", markersize=3)
        panel.set(xlabel="kimg", ylabel="KID", title=f"Snapshots of {name}")
    return figure


def every(study: Outcomes) -> dict[str, Figure]:
    figures = {"backbones": backbones(study)}
    for detector in study.plan.steps:
        counts = study.confusion((detector, STANDARD)).tolist()
        figures[f"confusion_{detector}"] = charts.confusion(counts, study.classes, detector, "nothing")
        figures[f"learning_{detector}"] = learning(study, detector)
        figures[f"least_losses_{detector}"] = least_losses(study, detector)
    scored = any(files.read_json(Path(study.folds[0], name, "training.json"))["best"] for name in study.plan.gans)
    wanted = {gains: study.comparisons, folds: study.protocol == CLEAN, gan_progress: scored}
    return figures | {draw.__name__: draw(study) for draw, is_wanted in wanted.items() if is_wanted}
