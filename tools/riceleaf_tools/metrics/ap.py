"""Average precision by COCO's protocol (101 recall points), and confusion matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riceleaf_tools.metrics import classification
from riceleaf_tools.vision.boxes import Boxes, iou

IOUS = np.linspace(0.5, 0.95, 10)
AT_50, AT_70, AT_75 = 0, 4, 5  # Positions in IOUS.
RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """One class's detections over all photos, best score first."""

    scores: np.ndarray  # [D]
    hits: np.ndarray  # [IoU, D]
    photo: np.ndarray  # [D] which photo each detection is in
    truths: np.ndarray  # [photos] true boxes in each

    def precision(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Interpolated precision [IoU, recall], or NaN without true boxes. Each photo counts `weights` times."""
        weights = np.ones(len(self.truths)) if weights is None else weights
        if not (total := self.truths @ weights):
            return np.full((len(self.hits), len(RECALLS)), np.nan)
        found = np.cumsum(self.hits * weights[self.photo], 1)
        precision = found / np.maximum(np.cumsum(weights[self.photo]), 1e-9)
        envelope = np.maximum.accumulate(np.pad(precision, [(0, 0), (0, 1)])[:, ::-1], 1)[:, ::-1]
        return np.stack([row[np.searchsorted(f / total, RECALLS)] for row, f in zip(envelope, found, strict=True)])


def greedy(overlaps: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The true box that each detection takes at each threshold, or -1. `overlaps` is [best first, truth]."""
    taken = np.full((len(thresholds), len(overlaps)), -1)
    free = np.ones((len(thresholds), overlaps.shape[1]), bool)
    rows = np.arange(len(thresholds))
    for d in np.flatnonzero(overlaps.max(1, initial=0) >= thresholds.min()):
        open_overlaps = overlaps[d] * free
        best = overlaps.shape[1] - 1 - open_overlaps[:, ::-1].argmax(1)  # The last of equals, as in pycocotools.
        hit = open_overlaps[rows, best] >= thresholds
        taken[hit, d] = best[hit]
        free[rows[hit], best[hit]] = False
    return taken


def _best_first(boxes: Boxes) -> Boxes:
    return boxes[np.argsort(-boxes.scores, kind="stable")]


def match(truth: Sequence[Boxes], found: Sequence[Boxes], classes: Sequence[str]) -> dict[str, Matches]:
    matches = {}
    for name in classes:
        true = [boxes[boxes.names == name] for boxes in truth]
        mine = [_best_first(boxes[boxes.names == name]) for boxes in found]
        hits = np.concatenate([greedy(iou(m.xyxy, t.xyxy), IOUS) >= 0 for m, t in zip(mine, true, strict=True)], 1)
        scores = np.concatenate([boxes.scores for boxes in mine])
        photo = np.repeat(np.arange(len(mine)), [len(boxes) for boxes in mine])
        order = np.argsort(-scores, kind="stable")
        matches[name] = Matches(scores[order], hits[:, order], photo[order], np.array([len(t) for t in true]))
    return matches


def mean_ap(matches: dict[str, Matches], weights: np.ndarray | None = None) -> np.ndarray:
    """mAP at each IoU, over the classes that have true boxes."""
    rows = [m.precision(weights).mean(1) for m in matches.values()]
    rows = [row for row in rows if not np.isnan(row[0])]
    return np.mean(rows, 0) if rows else np.zeros(len(IOUS))


def best_threshold(matches: dict[str, Matches]) -> float:
    """The score from which detections give the highest F1 at IoU 0.5, averaged over the classes."""
    candidates = np.arange(5, 96) / 100
    f1 = np.zeros(len(candidates))
    for m in matches.values():
        kept = np.searchsorted(-m.scores, -candidates, "right")
        f1 += 2 * np.append(0, np.cumsum(m.hits[AT_50]))[kept] / np.maximum(kept + m.truths.sum(), 1)
    return float(candidates[f1.argmax()])


def confusion(truth: Sequence[Boxes], found: Sequence[Boxes], classes: Sequence[str], min_score: float) -> np.ndarray:
    """Boxes by [true class, found class] at IoU 0.5. The last row is false alarms, the last column misses."""
    index = {name: i for i, name in enumerate(classes)}
    counts = np.zeros((len(classes) + 1,) * 2, int)
    for true, boxes in zip(truth, found, strict=True):
        boxes = _best_first(boxes[boxes.scores >= min_score])
        [taken] = greedy(iou(boxes.xyxy, true.xyxy), IOUS[:1])
        for name, t in zip(boxes.names, taken, strict=True):
            counts[index[true.names[t]] if t >= 0 else -1, index[name]] += 1
        for name in np.delete(true.names, taken[taken >= 0]):
            counts[index[name], -1] += 1
    return counts


def best_guess(true_class: str | None, found: Boxes, min_score: float) -> str | None:
    """The class of the best box, however weak. A photo with nothing to find is right if no box reaches `min_score`."""
    if true_class is None:
        found = found[found.scores >= min_score]
    return found.names[found.scores.argmax()] if len(found) else None


def photo_confusion(
    truth: Sequence[Boxes], found: Sequence[Boxes], classes: Sequence[str], min_score: float
) -> np.ndarray:
    """Photos by [commonest true class, best guess]. The last row and column are for no box."""
    true_classes = [boxes.commonest() for boxes in truth]
    guesses = [best_guess(name, boxes, min_score) for name, boxes in zip(true_classes, found, strict=True)]
    return classification.confusion(true_classes, guesses, classes)


def diagnosis(counts: np.ndarray) -> float:
    """From `photo_confusion`: the share of photos with boxes whose best detection is of their commonest class."""
    return float(counts.diagonal()[:-1].sum() / max(counts[:-1].sum(), 1))


def redrawn(runs: Sequence[dict[str, Matches]], scenes: Sequence[int], seed: int = 0, draws: int = 1000) -> np.ndarray:
    """mAP50 [run, draw] on the same photos, when whole scenes are drawn with replacement, alike for all runs."""
    rng = np.random.default_rng(seed)
    scene = np.unique(scenes, return_inverse=True)[1]
    count = scene.max() + 1
    weights = rng.multinomial(count, np.full(count, 1 / count), draws)[:, scene]
    at_50 = [{name: _to_last_hit(m) for name, m in run.items()} for run in runs]
    return np.array([[mean_ap(run, row)[0] for row in weights] for run in at_50])


def _to_last_hit(m: Matches) -> Matches:
    """All that AP50 depends on."""
    end = np.flatnonzero(m.hits[AT_50]).max(initial=-1) + 1
    return Matches(m.scores[:end], m.hits[:1, :end], m.photo[:end], m.truths)
