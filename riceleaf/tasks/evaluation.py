"""`riceleaf evaluate`: scoring any model on labelled photos, and storing the result."""

import dataclasses
import functools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from riceleaf import loading
from riceleaf.reports import charts
from riceleaf.tasks import cases, scoring
from riceleaf_tools.data.dataset import DataOptions
from riceleaf_tools.data.records import SPLITS
from riceleaf_tools.metrics import ap
from riceleaf_tools.metrics.classification import Estimate
from riceleaf_tools.util import files, folders, ownership, tables
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say
from riceleaf_tools.vision import drawing

SCORES = "scores.json"
OWN_RECORDS = DataOptions(folders=())
DRAWS = 400  # For the interval of mAP50.
FEWEST_SCENES = 5  # Fewer give that interval no meaning.


@dataclass(frozen=True, repr=False)
class Report:
    evaluation: scoring.Evaluation
    selection: cases.Selection
    data: list[str]  # The names of the DATA folders; none for the model's own records.
    folder: Path  # Where it is stored.

    @property
    def answers(self) -> list[scoring.Answer]:
        return self.evaluation.answers

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        named = {"split": self.selection.split, "data": self.data}
        left_out = Counter(reason for _, reason in self.selection.left_out)
        return named | self.evaluation.scores | {"AP50_interval": self._ap_interval(), "left_out": dict(left_out)}

    def _ap_interval(self) -> list[float] | None:
        scenes = [case.scene for case in self.evaluation.cases if case.is_boxed]
        if not self.evaluation.matches or len(set(scenes)) < FEWEST_SCENES:
            return None
        return list(np.percentile(ap.redrawn([self.evaluation.matches], scenes, draws=DRAWS), [2.5, 97.5]).tolist())

    def table(self) -> str:
        scores = self.scores
        parts = [f"{scores['photos']} distinct photos, {scores['split']} split. In brackets: 95% intervals."]
        if "mean" in scores and scores["mean"]["boxes"]:
            parts.append(_box_table(scores))
        return "\n\n".join([*parts, _diagnosis_table(scores)])

    def __repr__(self) -> str:
        return self.table()


def _box_table(scores: dict[str, Any]) -> str:
    named = [*scores["classes"].items(), ("mean", scores["mean"])]
    rows = [[name, row["boxes"], row["AP50"], row["AP70"], row["AP50_95"]] for name, row in named]
    table = tabulate(rows, ["class", "boxes", "AP50", "AP70", "AP50:95"], floatfmt=".3f", missingval="-")
    interval = scores["AP50_interval"]
    mean = Estimate(scores["mean"]["AP50"], *interval) if interval else f"{scores['mean']['AP50']:.2f}"
    return f"{table}\nmAP50: {mean}, by COCO's protocol on {scores['boxed_photos']} photos"


def _diagnosis_table(scores: dict[str, Any]) -> str:
    def cell(row: dict[str, Any], key: str) -> str:
        return "-" if row[key] is None else str(Estimate(row[key], *row[f"{key}_interval"]))

    diagnoses = scores["diagnoses"]
    rows = [
        [name, row["photos"], cell(row, "precision"), cell(row, "recall"), cell(row, "f1")]
        for name, row in diagnoses["classes"].items()
        if row["f1"] is not None
    ]
    lines = [tabulate(rows, ["class", "photos", "precision", "recall", "F1"], disable_numparse=bool(rows))]
    if diagnoses["photos"]:
        low, high = diagnoses["accuracy_interval"]
        lines.append(
            f"Right diagnosis: {diagnoses['accuracy']:.1%} ({low:.0%} to {high:.0%}), "
            f"{diagnoses['right']} of {diagnoses['photos']} photos with a class"
        )
    answers = scores["answers"]
    lines.append(
        f"Answers: {answers['diagnosed']} diagnosed ({scores['diagnosed_right']} rightly), "
        f"{answers['unsure']} unsure, {answers['unfamiliar']} unfamiliar"
    )
    return "\n".join(lines)


def evaluate(
    model: Path | None, source: DataOptions = OWN_RECORDS, on: str | None = None, out: Path | None = None
) -> Report:
    """Score a model, or the included one, on the photos in `source`, or else on its own records. `on` is a split."""
    if on not in (None, *SPLITS):
        raise UserError(f"the split to score must be train, val or test, not {on!r}")
    if not source.folders and (source.split or model is None):
        raise UserError("give the photos to score as DATA")
    home = Path() if model is None else model if model.is_dir() else model.parent
    top = out or home / "evaluation"
    folders.check_output(top, source.folders)
    loaded = loading.load(model)
    if source.folders:
        selection = cases.held_out_photos(source, home / "tfrecords", loaded, on)
    else:
        selection = cases.held_out_records(home / "tfrecords", loaded, on or "test")

    with ownership.writing(top, "evaluate") as output:
        is_on_top = _stored(top).get("split", selection.split if out else "test") == selection.split
        folder = top if is_on_top else top / selection.split
        output.check(folder / SCORES, *_written_in(folder, output))
        data = [root.resolve().name for root in source.folders]
        report = Report(scoring.score(loaded, selection.cases), selection, data, folder)
        _save(report, output)
    return report


def _stored(folder: Path) -> dict[str, Any]:
    """The scores that are there already, if they are ours."""
    try:
        scores = files.read_json(folder / SCORES)
    except (FileNotFoundError, UserError):
        return {}
    return scores if isinstance(scores, dict) else {}


def _written_in(folder: Path, output: ownership.Output) -> list[Path]:
    return [path for path in output.written() if path.parent == folder]


def _save(report: Report, output: ownership.Output) -> None:
    """Other results in its place, of another model or other photos, move to `earlier/`."""
    folder = report.folder
    evaluation = report.evaluation
    if _stored(folder) not in ({}, report.scores):
        output.set_aside(*_written_in(folder, output))
    files.write_json(folder / SCORES, report.scores)
    rows = [[*dataclasses.astuple(answer), int(answer.is_right)] for answer in evaluation.answers]
    tables.write_csv(folder / "photos.csv", ["file", "truth", "class", "answer", "confidence", "right"], rows)
    tables.write_csv(folder / "left_out.csv", ["file", "reason"], report.selection.left_out)
    for name, chart in evaluation.confusions().items():
        files.write(folder / f"{name}.png", chart)
    if any(matches.truths.any() for matches in evaluation.matches.values()):
        files.write(folder / "precision_recall.png", charts.encoded(charts.precision_recall(evaluation.matches)))
    if evaluation.model.detector and evaluation.model.detector.has_gradients:
        drawing.save_sheet(folder / "activations.png", evaluation.activations())
        files.write(folder / "learning.png", charts.encoded(charts.learning({"model": evaluation.header})))
    _, truths, founds = zip(*evaluation.examples(6), strict=True)
    sheet = drawing.sheet([("Truth", truths), ("The model", founds)], scoring.SHOWN_SIDE)
    drawing.save_sheet(folder / "examples.png", sheet)
    if output.earlier:
        say(f"Note: the results that were here are now in {output.earlier}")
