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


def calibrate(truth: Sequence[Boxes], found: Sequence[Boxes]) -> list[float] | None:
    """Logistic regression of being right on the evidence, with Platt's softened targets."""
    cases = [(true, boxes) for true, boxes in zip(truth, found, strict=True) if len(boxes)]
    if len(cases) < FEWEST:
        return None
    from sklearn.linear_model import LogisticRegression  # Slow to import, and detection does not need it.

    evidence = np.array([_evidence(boxes) for _, boxes in cases])
    right = np.array([boxes.names[boxes.scores.argmax()] == true.commonest() for true, boxes in cases])
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    # A soft target is its photo twice over: once as right and once as wrong, each with its weight.
    regression = LogisticRegression(alpha=RIDGE, fit_intercept=False, solver="newton-cholesky").fit(
        np.vstack([evidence, evidence]), np.repeat([1, 0], len(cases)), np.concatenate([targets, 1 - targets])
    )
    return regression.coef_[0].tolist()


def confidence(found: Boxes, weights: Sequence[float]) -> float:
    """That the class of the best box is the photo's. `weights` are from `calibrate`."""
    return float(1 / (1 + np.exp(-_evidence(found) @ weights)))
