"""What a model made of labelled photos, and the scores and pictures that follow from it."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riceleaf.reports import charts
from riceleaf.tasks.cases import Case
from riceleaf_tools.inference.diagnosis import DIAGNOSED, UNFAMILIAR, UNSURE, Diagnosis
from riceleaf_tools.inference.model import Model
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics import ap, classification
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import drawing, images
from riceleaf_tools.vision.boxes import Boxes

SHOWN_SIDE = 300
SHOWN_CLASSES = 6


@dataclass(frozen=True)
class Answer:
    file: str
    truth: str | None  # None for a photo with nothing to find.
    guess: str | None  # The best guess, also when unsure.
    answer: str
    confidence: float | None

    @property
    def is_right(self) -> bool:
        return self.guess == self.truth


@dataclass(frozen=True)
class Evaluation:
    model: Model
    cases: Sequence[Case]
    found: list[Boxes]  # For each case.
    answers: list[Answer]  # For each case.

    @property
    def header(self) -> Header:
        assert self.model.detector
        return self.model.detector.header

    @functools.cached_property
    def box_classes(self) -> list[str]:
        """Empty if there are no boxes to score."""
        if self.model.detector is None or not any(case.is_boxed for case in self.cases):
            return []
        return [name for name in self.header.classes if name in self.model.classes]

    @functools.cached_property
    def _boxes(self) -> tuple[list[Boxes], list[Boxes]]:
        """The true and the found ones, of the photos that have boxes."""
        pairs = [(case.truth, found) for case, found in zip(self.cases, self.found, strict=True) if case.is_boxed]
        truth, found = (
            [boxes[np.isin(boxes.names, self.box_classes)] for boxes in side] for side in zip(*pairs, strict=True)
        )
        return truth, found

    @functools.cached_property
    def matches(self) -> dict[str, ap.Matches]:
        return ap.match(*self._boxes, self.box_classes) if self.box_classes else {}

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        """`docs/evaluate.md` describes the keys."""
        truth = [answer.truth for answer in self.answers]
        guesses = [answer.guess for answer in self.answers]
        diagnoses = classification.summary(truth, guesses, [case.scene for case in self.cases], self.model.classes)
        given = Counter(answer.answer for answer in self.answers)
        return {
            "photos": len(self.cases),
            **(self._box_scores(diagnoses["classes"]) if self.box_classes else {}),
            "diagnosis": diagnoses["accuracy"] or 0.0,
            "diagnoses": diagnoses,
            "answers": {answer: given[answer] for answer in (DIAGNOSED, UNSURE, UNFAMILIAR)},
            "diagnosed_right": sum(answer.is_right for answer in self.answers if answer.answer == DIAGNOSED),
            "photo_confusion": classification.confusion(truth, guesses, self.model.classes).tolist(),
        }

    def _box_scores(self, diagnoses: dict[str, Any]) -> dict[str, Any]:
        truth, found = self._boxes
        rows = {}
        for name, matches in self.matches.items():
            rows[name] = _ap_row(matches.precision().mean(1), int(matches.truths.sum()))
            rows[name] |= {"photos": diagnoses[name]["photos"], "diagnosis": diagnoses[name]["recall"]}
        return {
            "boxed_photos": len(truth),
            "mean": _ap_row(ap.mean_ap(self.matches), sum(map(len, truth))),
            "classes": rows,
            "min_score": self.model.min_score,
            "confusion": ap.confusion(truth, found, self.box_classes, self.model.min_score).tolist(),
        }

    def examples(self, count: int = 12) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """(name, truth, detections) for scenes spread evenly over the set, not picked by their result."""
        firsts = np.sort(np.unique([case.scene for case in self.cases], return_index=True)[1])
        spread = firsts[np.linspace(0, len(firsts) - 1, min(count, len(firsts))).astype(int)]
        return [(self.cases[index].name, *self.pictures(index)) for index in spread]

    def pictures(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One case with its true boxes, and with the model's."""
        case = self.cases[index]
        pixels = images.resize(case.read(SHOWN_SIDE), SHOWN_SIDE, SHOWN_SIDE)
        found = self.found[index]
        shown = found[(found.scores >= self.model.min_score) & np.isin(found.names, self.model.classes)]
        truth = self._drawn(pixels, case.truth, False, case.image_class)
        return truth, self._drawn(pixels, shown, True, self.answers[index].guess)

    def _drawn(self, pixels: np.ndarray, boxes: Boxes, scores: bool, name: str | None = None) -> np.ndarray:
        caption = name if name and name != boxes.commonest() else ""
        return drawing.draw(pixels, boxes.resized((1, 1), images.size_of(pixels)), self.model.classes, scores, caption)

    def activations(self) -> np.ndarray:
        """A row for the first photo of each class, whatever its result: the photo, then the classes' maps."""
        assert self.model.detector
        firsts = {case.image_class or "": case for case in reversed(self.cases)}
        size = (SHOWN_SIDE, SHOWN_SIDE)
        rows = []
        for name in [name for name in self.header.classes if name in firsts][:SHOWN_CLASSES] or [*firsts]:
            pixels = images.limit(firsts[name].read(2 * SHOWN_SIDE), 2 * SHOWN_SIDE)
            heats = np.stack([images.resize(heat, *size) for heat in self.model.detector.activation_maps(pixels)])
            small = images.resize(pixels, *size)
            row = drawing.activations(small, heats, self.header.classes)
            row[:, :SHOWN_SIDE] = self._drawn(small, firsts[name].truth, False)
            rows.append(row)
        return np.vstack(rows)

    def confusions(self) -> dict[str, bytes]:
        figures = {
            "photo_confusion": charts.confusion(self.scores["photo_confusion"], self.model.classes, "Photos", "nothing")
        }
        if self.box_classes:
            figures["confusion"] = charts.confusion(self.scores["confusion"], self.box_classes, "Boxes", "missed")
        return {name: charts.encoded(figure) for name, figure in figures.items()}


def _ap_row(values: np.ndarray, boxes: int) -> dict[str, Any]:
    named = {"AP50": values[ap.AT_50], "AP70": values[ap.AT_70], "AP50_95": values.mean()}
    return {"boxes": boxes} | {name: float(value) if boxes else None for name, value in named.items()}


def score(model: Model | Predictor, cases: Sequence[Case]) -> Evaluation:
    """A bare detector answers from its boxes alone, and so is never `unfamiliar`."""
    whole = model if isinstance(model, Model) else Model(model)
    found = _detect(whole, cases)
    if isinstance(model, Model):
        pictures = in_threads("Diagnosing", lambda case: case.read(whole.side), cases)
        diagnoses = list(map(model.judge, pictures, found))
    else:
        diagnoses = [Diagnosis.from_boxes(boxes, whole.min_score, model.header.calibration) for boxes in found]
    answers = []
    for case, boxes, diagnosis in zip(cases, found, diagnoses, strict=True):
        guess = diagnosis.name if whole.classifier else ap.best_guess(case.image_class, boxes, whole.min_score)
        answers.append(Answer(case.name, case.image_class, guess, diagnosis.answer, diagnosis.confidence))
    return Evaluation(whole, cases, found, answers)


def _detect(model: Model, cases: Sequence[Case]) -> list[Boxes]:
    """No boxes are sought where they are neither scored nor give the diagnosis."""
    found = [Boxes.of()] * len(cases)
    wanted = [index for index, case in enumerate(cases) if case.is_boxed or not model.classifier]
    if model.detector and wanted:
        readers = [cases[index].read for index in wanted]
        truth = [cases[index].truth for index in wanted]
        detections, _ = model.detector.score(readers, truth, functools.partial(in_threads, "Scoring"))
        for index, boxes in zip(wanted, detections, strict=True):
            found[index] = boxes
    return found
