"""What a photo's boxes say as a whole, and how often such a verdict was right on validation photos."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riceleaf_tools.vision.boxes import Boxes

NOTHING = "nothing found"  # Which is not to say healthy.
FLOOR = 0.05  # Weaker boxes play no part.
FEWEST = 20  # Validation photos, to calibrate on.
RIDGE = 0.01


def _evidence(found: Boxes) -> np.ndarray:
    """One, the best box's score, and the best score of another class."""
    best = found.scores.argmax()
    rival = found.scores[found.names != found.names[best]].max(initial=FLOOR)
    return np.array([1, max(found.scores[best], FLOOR), rival])


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def calibrate(truth: Sequence[Boxes], found: Sequence[Boxes]) -> list[float] | None:
    """Logistic regression of being right on the evidence, by Newton's method, with Platt's softened targets."""
    cases = [(true, boxes) for true, boxes in zip(truth, found, strict=True) if len(boxes)]
    if len(cases) < FEWEST:
        return None
    x = np.array([_evidence(boxes) for _, boxes in cases])
    right = np.array([boxes.names[boxes.scores.argmax()] == true.commonest() for true, boxes in cases])
    targets, weights = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2)), np.zeros(3)
    for _ in range(25):
        p = _sigmoid(x @ weights)
        weights -= np.linalg.solve(x.T * (p * (1 - p)) @ x + RIDGE * np.eye(3), x.T @ (p - targets) + RIDGE * weights)
    return weights.tolist()


@dataclass(frozen=True)
class Diagnosis:
    name: str | None  # The class of the best box, if any box reaches the threshold.
    confidence: float | None  # None without a name, or for a model that had too few validation photos.
    boxes: Boxes  # Those that reach the threshold, best first.

    @staticmethod
    def of(found: Boxes, min_score: float, calibration: Sequence[float] | None) -> "Diagnosis":
        if not len(boxes := found[found.scores >= min_score]):
            return Diagnosis(None, None, boxes)
        confidence = float(_sigmoid(_evidence(found) @ calibration)) if calibration else None
        return Diagnosis(boxes.names[boxes.scores.argmax()], confidence, boxes)

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(self.boxes.names).most_common())

    def __str__(self) -> str:
        if self.name is None:
            return NOTHING
        sure = "" if self.confidence is None else f" ({min(self.confidence, 0.99):.0%} confident)"
        return f"{self.name}{sure}; boxes: {', '.join(f'{count} {name}' for name, count in self.counts.items())}"

    def as_json(self, size: tuple[int, int]) -> dict[str, Any]:
        cells = zip(
            self.boxes.names, self.boxes.scores.round(5).tolist(), self.boxes.xyxy.round(2).tolist(), strict=True
        )
        keys = "class", "score", "xmin", "ymin", "xmax", "ymax"
        return {
            "width": size[0],
            "height": size[1],
            "diagnosis": self.name,
            "confidence": self.confidence and round(self.confidence, 3),
            "counts": self.counts,
            "boxes": [dict(zip(keys, (name, score, *xyxy), strict=True)) for name, score, xyxy in cells],
        }
