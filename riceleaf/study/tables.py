"""A study's tables, for the page, for spreadsheets and for LaTeX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from riceleaf.pipeline.plan import LABELS, STANDARD, YIELDS
from riceleaf.study import statistics
from riceleaf.study.outcomes import Outcomes, Pair
from riceleaf.study.statistics import mean_of_known
from riceleaf_tools.util import files, tables


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Any]]

    @property
    def shown(self) -> list[list[str]]:
        return [list(map(_shown, row)) for row in self.rows]

    def save(self, stem: Path, protocol: str, warning: str) -> None:
        """Each file says its protocol, since it will be read apart from the report."""
        tables.write_csv(stem.with_suffix(".csv"), ["protocol", *self.columns], [[protocol, *r] for r in self.rows])
        body = tabulate(self.shown, self.columns, "latex_booktabs", disable_numparse=True)
        caption = f"{self.title}. {warning}".strip()
        files.write(stem.with_suffix(".tex"), f"\\begin{{table}}\n\\caption{{{caption}}}\n{body}\n\\end{{table}}\n")


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < cell < 0.0005 else f"{cell:.3f}"
    return "-" if cell is None else str(cell)


def scores(study: Outcomes) -> Table:
    def row(pair: Pair) -> list[Any]:
        some = list(study.each(pair))
        map50 = study.map50(pair)
        means = [mean_of_known(one.mean[key] for one in some) for key in ("AP50", "AP70", "AP50_95")]
        spread = float(map50.std(ddof=1)) if map50.size > 1 else None
        diagnosis = mean_of_known(one.result["held_out"]["diagnosis"] for one in some)
        mixed = mean_of_known(
            one.result["with_synthetic"]["mean"]["AP50"] for one in some if "with_synthetic" in one.result
        )
        steps = round(np.mean([one.result["steps"] for one in some]))
        return [*pair, steps, means[0], spread, *means[1:], diagnosis, mixed]

    columns = ["detector", "arm", "steps", "mAP50", "its SD", "mAP70", "mAP50:95", "diagnosis"]
    rows = list(map(row, study.pairs))
    if any(row[-1] is not None for row in rows):
        columns.append("mAP50 with synthetic test images")
    return Table("Scores on the held-out photos", columns, [row[: len(columns)] for row in rows])


def gains(study: Outcomes) -> Table:
    columns = ["detector", "arm", "gain", "from", "to", "p", "Holm's p", "scenes: from", "scenes: to", "finding"]
    rows = [
        [
            c.detector,
            c.arm,
            *vars(c.test).values(),
            c.adjusted,
            *c.scenes,
            c.finding,
        ]
        for c in study.comparisons
    ]
    return Table("Change in mAP50 against the standard arm", columns, rows)


def classes(study: Outcomes) -> Table:
    rows = [
        [*pair, key, *(study.class_score(pair, name, key) for name in study.classes)]
        for key in ("AP50", "AP70")
        for pair in study.pairs
    ]
    return Table("AP per class", ["detector", "arm", "measure", *study.classes], rows)


def folds(study: Outcomes) -> Table:
    rows = []
    for pair in study.pairs:
        scores = study.values(
            pair, lambda o: [o.result["train"]["diagnosis"], o.result["held_out"]["diagnosis"], o.mean["AP50"]]
        ).mean(1)
        rows += [[*pair, fold, *row] for fold, row in zip(study.folds, scores.tolist(), strict=True)]
        if len(scores) > 1:
            rows.append([*pair, "mean", *scores.mean(0).tolist()])
    columns = ["detector", "arm", "fold", "training accuracy", "held-out accuracy", "held-out mAP50"]
    return Table("Accuracy of the diagnosis in each fold", columns, rows)


def losses(study: Outcomes) -> Table:
    rows: list[list[Any]] = []
    for detector, arm in study.contrasts:
        for split in ("train", "val"):
            standard, other = (study.least_loss((detector, name), split) for name in (STANDARD, arm))
            tests = statistics.plain(standard, other), statistics.paired(other - standard).p
            rows.append([detector, arm, split, float(standard.mean()), float(other.mean()), *tests])
    rows = [[*row, p] for row, p in zip(rows, statistics.holm([row[-1] for row in rows]), strict=True)]
    columns = ["detector", "arm", "photos", "standard", "this arm", "Student's p", "corrected p", "Holm's p"]
    return Table("Minimum loss on the same real photos", columns, rows)


def backbones(study: Outcomes) -> Table:
    rows = []
    for detector in study.plan.steps:
        counts = study.confusion(pair := (detector, STANDARD))[:-1]
        right = [float(row[index] / row.sum()) if row.any() else None for index, row in enumerate(counts)]
        minutes = mean_of_known(one.result["seconds"] / 60 for one in study.each(pair))
        rows.append([detector, minutes, float(counts.trace() / counts.sum()), *right])
    return Table(
        "Accuracy of each detector's standard arm", ["detector", "minutes", "all photos", *study.classes], rows
    )


def gans(study: Outcomes) -> Table:
    rows = []
    for name in study.plan.gans:
        stored = [files.read_json(Path(fold, name, "metrics.json")) for fold in study.folds]
        means = [
            mean_of_known(one["rows"][-1].get(key) for one in stored) for key in ("fid", "kid", "precision", "recall")
        ]
        kimg = mean_of_known(files.read_json(Path(fold, name, "training.json"))["kimg"] for fold in study.folds)
        rows.append([name, stored[0]["size"], kimg, *means, stored[0]["features"].partition(" (")[0]])
    return Table("The GANs", ["GAN", "px", "kimg", "FID", "KID", "precision", "recall", "features"], rows)


def images(study: Outcomes) -> Table:
    rows = []
    for name, source in study.plan.sources.items():
        for fold in study.folds:
            yields = files.read_json(fold / YIELDS / f"{name}.json") if source.gan else []
            counts = [sum(row[key] for row in yields) if yields else None for key in ("tried", "copies", "kept")]
            rows.append([name, fold, *counts, sum(files.read_json(fold / LABELS / f"{name}.json")["usable"].values())])
    return Table("Synthetic images", ["set", "fold", "generated", "near copies", "kept", "images trained on"], rows)


def trainings(study: Outcomes) -> Table:
    def rows(pair: Pair) -> Iterator[list[Any]]:
        for fold, seeds in zip(study.folds, study.of[pair], strict=True):
            for seed, one in zip(study.seeds, seeds, strict=True):
                best = one.result["best"]
                scores = (one.mean[key] for key in ("AP50", "AP70"))
                yield [
                    *pair,
                    fold,
                    seed,
                    best["step"],
                    best["mAP50"],
                    *scores,
                    "standard's" if one.stands_in else "own",
                ]

    columns = ["detector", "arm", "fold", "seed", "best step", "val mAP50", "mAP50", "mAP70", "model"]
    return Table("Every training", columns, [row for pair in study.pairs for row in rows(pair)])


def every(study: Outcomes) -> dict[str, Table]:
    makers: Sequence[Any] = scores, gains, classes, folds, losses, backbones, gans, images, trainings
    return {make.__name__: table for make in makers if (table := make(study)).rows}
