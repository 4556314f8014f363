"""How often the class of a photo's best box was right on validation photos, which is a detector's confidence."""

from collections.abc import Sequence

import numpy as np

from riceleaf_tools.vision.boxes import Boxes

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


def confidence(found: Boxes, weights: Sequence[float]) -> float:
    """That the class of the best box is the photo's. `weights` are from `calibrate`."""
    return float(_sigmoid(_evidence(found) @ weights))
