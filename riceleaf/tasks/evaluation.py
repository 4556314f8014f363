"""Scoring a detector on labelled photos."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from riceleaf.reports import charts
from riceleaf_tools.data import classes, dataset, records, splits
from riceleaf_tools.formats import label_map
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics import ap
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import in_threads, say
from riceleaf_tools.vision import drawing, images
from riceleaf_tools.vision.boxes import Boxes

SHOWN_SIDE = 300
SHOWN_CLASSES = 6


@dataclass(frozen=True)
class Case:
    name: str
    digest: str
    scene: int
    truth: Boxes  # Corners as shares of the photo, which leaves IoU as it is.
    read: Callable[[int], np.ndarray]  # Pixels, no side of which need be longer than the number given.


def from_records(folder: Path, split: str) -> list[Case]:
    if not (path := folder / f"{split}.record").exists():
        raise UserError(f"{path}: not found, so give the photos to score as DATA")
    if not (examples := records.read(path, label_map.read(folder / records.LABEL_MAP))):
        raise UserError(f"{path}: holds no photos")
    return [Case(e.name, e.digest, e.scene, e.boxes, e.read_pixels) for e in examples]


def from_folders(source: dataset.DataOptions, split: str, header: Header) -> list[Case]:
    """Real photos with a person's labels: those of one split, or without a CSV all of them."""
    given = source.split
    data = source.load()
    if given:
        splits.assign(data, given)
    else:
        splits.find_groups(data)
    seen = set(header.trained_on)
    seen_as = {photo.scene: photo.digest for photo in data.photos if photo.digest in seen and not given}
    names = classes.known_as(data.classes, header.classes)
    if strangers := [name for name in data.classes if name not in names]:
        advice = f"the model knows {', '.join(header.classes)}, but not {', '.join(strangers)}. --aliases can map names"
        if not names:
            raise UserError(f"{data.roots[0]}: {advice}")
        say(f"Note: {advice}; meanwhile those boxes are not scored")

    def read(path: Path, side: int) -> np.ndarray:
        return images.read(path, side).pixels

    cases = []
    for photo in data.real:
        if photo.boxes is not None and not photo.proposal and (not given or photo.split == split):
            truth = photo.boxes[np.isin(photo.boxes.names, list(names))].renamed(names).resized(photo.size, (1, 1))
            # A copy or re-shoot of a training photo counts as that photo.
            digest = seen_as.get(photo.scene, photo.digest)
            cases.append(Case(photo.name, digest, photo.scene, truth, functools.partial(read, photo.path)))
    if not cases:
        raise UserError(f"{data.roots[0]}: no real photo labelled by a person" + (f" is in {split}" if given else ""))
    return cases


def unseen(cases: list[Case], header: Header) -> list[Case]:
    seen = set(header.trained_on)
    if not (fresh := [case for case in cases if case.digest not in seen]):
        raise UserError("the model was trained on all of these photos. To score them anyway, pass --on train")
    if len(fresh) < len(cases):
        say(f"Note: {len(cases) - len(fresh)} photos are left out, as the model was trained on them or on their scene")
    return fresh


@dataclass(frozen=True)
class Evaluation:
    detector: Predictor
    cases: Sequence[Case]
    found: list[Boxes]
    matches: dict[str, ap.Matches]

    @property
    def header(self) -> Header:
        return self.detector.header

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        def row(values: np.ndarray, boxes: int) -> dict[str, Any]:
            named = {"AP50": values[ap.AT_50], "AP70": values[ap.AT_70], "AP50_95": values.mean()}
            return {"boxes": int(boxes)} | {name: float(value) if boxes else None for name, value in named.items()}

        truth, header = [case.truth for case in self.cases], self.header
        leaves = ap.photo_confusion(truth, self.found, header.classes, header.min_score)
        counts = zip(header.classes, leaves.diagonal().tolist(), leaves.sum(1).tolist(), strict=False)
        right = {name: {"photos": count, "diagnosis": hits / count if count else None} for name, hits, count in counts}
        return {
            "photos": len(truth),
            "mean": row(ap.mean_ap(self.matches), sum(map(len, truth))),
            "classes": {
                name: row(m.precision().mean(1), m.truths.sum()) | right[name] for name, m in self.matches.items()
            },
            "diagnosis": ap.diagnosis(leaves),
            "min_score": header.min_score,
            "confusion": ap.confusion(truth, self.found, header.classes, header.min_score).tolist(),
            "photo_confusion": leaves.tolist(),
        }

    def table(self) -> str:
        rows = [[name, *row.values()] for name, row in [*self.scores["classes"].items(), ("mean", self.scores["mean"])]]
        table = tabulate(
            rows, ["class", "boxes", "AP50", "AP70", "AP50:95", "photos", "diagnosis"], floatfmt=".3f", missingval="-"
        )
        return f"{table}\nCOCO's protocol on {len(self.cases)} photos. Right diagnosis: {self.scores['diagnosis']:.1%}"

    def examples(self, count: int = 12) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """(name, truth, detections) for scenes spread evenly over the set, not picked by their result."""
        firsts = np.sort(np.unique([case.scene for case in self.cases], return_index=True)[1])
        pictures = []
        for index in firsts[np.linspace(0, len(firsts) - 1, min(count, len(firsts))).astype(int)]:
            case, found, size = self.cases[index], self.found[index], (SHOWN_SIDE, SHOWN_SIDE)
            pixels, names = images.resize(case.read(SHOWN_SIDE), *size), self.header.classes
            truth = drawing.draw(pixels, case.truth.resized((1, 1), size), names, scores=False)
            confident = found[found.scores >= self.header.min_score].resized((1, 1), size)
            pictures.append((case.name, truth, drawing.draw(pixels, confident, names)))
        return pictures

    def activations(self) -> np.ndarray:
        """A row for the first photo of each class, whatever its result: the photo, then the classes' maps."""
        firsts, rows = {case.truth.commonest() or "": case for case in reversed(self.cases)}, []
        for name in [name for name in self.header.classes if name in firsts][:SHOWN_CLASSES] or [*firsts]:
            pixels, size = images.limit(firsts[name].read(2 * SHOWN_SIDE), 2 * SHOWN_SIDE), (SHOWN_SIDE, SHOWN_SIDE)
            heats = np.stack([images.resize(heat, *size) for heat in self.detector.activation_maps(pixels)])
            row = drawing.activations(small := images.resize(pixels, *size), heats, self.header.classes)
            row[:, :SHOWN_SIDE] = drawing.draw(
                small, firsts[name].truth.resized((1, 1), size), self.header.classes, False
            )
            rows.append(row)
        return np.vstack(rows)

    def confusions(self) -> dict[str, bytes]:
        kinds = (("confusion", "Boxes", "missed"), ("photo_confusion", "Photos", "nothing"))
        return {
            key: charts.encoded(charts.confusion(self.scores[key], self.header.classes, title, nothing))
            for key, title, nothing in kinds
        }

    def save(self, folder: Path) -> None:
        files.write_json(folder / "scores.json", self.scores)
        files.write(folder / "precision_recall.png", charts.precision_recall(self.matches))
        for name, chart in self.confusions().items():
            files.write(folder / f"{name}.png", chart)
        if self.detector.has_gradients:
            drawing.save_sheet(folder / "activations.png", self.activations())
            files.write(folder / "learning.png", charts.learning({"model": self.header}))
        _, truths, founds = zip(*self.examples(6), strict=True)
        drawing.save_sheet(
            folder / "examples.png", drawing.sheet([("Truth", truths), ("Detections", founds)], SHOWN_SIDE)
        )


def evaluate(detector: Predictor, cases: Sequence[Case]) -> Evaluation:
    read = functools.partial(in_threads, "Scoring")
    return Evaluation(detector, cases, *detector.score([c.read for c in cases], [c.truth for c in cases], read))
