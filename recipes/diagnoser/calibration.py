"""From a head's logits to a confidence that holds on a source which the head never saw.

Axes: B photos, C classes, M main classes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from recipes.diagnoser.catalogue import Entry
from recipes.diagnoser.settings import MAIN_CLASSES, RARE_CLASSES

MIN_CONFIDENCE = 0.65
MAX_NOT_RICE = 0.5
WHOLE_WEIGHT = 0.25  # The photo as a whole mostly tells its source, so it has only a small say in the class.
HEALTHY_OFFSET = 0.8
RARE_OFFSET = -3.0  # The rare classes are known from one or two sources, and are mostly wrong guesses on others.
RARE_CEILING = 0.5  # So they may be named as likely, but are never diagnosed.


def joined(logits: Tensor, whole: Tensor) -> Tensor:
    """[B, C], from the lesions' logits [B, C] and those of the photo as a whole [B, M]."""
    offsets = torch.tensor([HEALTHY_OFFSET] + [0.0] * (len(MAIN_CLASSES) - 1) + [RARE_OFFSET] * len(RARE_CLASSES))
    return logits + offsets + WHOLE_WEIGHT * functional.pad(whole.log_softmax(1), (0, len(RARE_CLASSES)))


def _evidence(logits: Tensor, whole: Tensor) -> Tensor:
    """[B, 2]: the best class's lead over the next, and how far the photo as a whole agrees with it."""
    best, classes = joined(logits, whole).topk(2)
    agreement = functional.pad(whole.softmax(1), (0, len(RARE_CLASSES))).gather(1, classes[:, :1])
    return torch.cat([best[:, :1] - best[:, 1:], agreement], 1)


@dataclass(frozen=True)
class Calibration:
    """A logistic regression of being right on the evidence."""

    weights: list[float]
    bias: float

    def probabilities(self, logits: Tensor, whole: Tensor) -> Tensor:
        """The best class has the confidence. The others share the rest, but none passes it."""
        scores = joined(logits, whole)
        best = scores.argmax(1, keepdim=True)
        weighted = _evidence(logits, whole) * torch.tensor(self.weights)
        confidence = (weighted.sum(1, keepdim=True) + self.bias).sigmoid()
        confidence = confidence.where(best < len(MAIN_CLASSES), RARE_CEILING * confidence)
        is_best = torch.arange(len(MAIN_CLASSES) + len(RARE_CLASSES)) == best
        others = (1 - confidence) * scores.masked_fill(is_best, -1e4).softmax(1)
        return torch.where(is_best, confidence, others.minimum(0.99 * confidence))


def fit(entries: Sequence[Entry], logits: Tensor, whole: Tensor) -> Calibration:
    """From the outputs for photos of the main classes, each by a head that was trained without its source."""
    is_right = joined(logits, whole).argmax(1) == torch.tensor([entry.label for entry in entries])
    fitted = LogisticRegression().fit(_evidence(logits, whole).numpy(), is_right.numpy(), _balanced(entries))
    return Calibration(fitted.coef_[0].tolist(), float(fitted.intercept_[0]))


def _balanced(entries: Sequence[Entry]) -> np.ndarray:
    """Weights by which each source counts the same, and so does each class within it."""
    photos = Counter((entry.source, entry.label) for entry in entries)
    classes = Counter(source for source, _ in photos)
    weights = np.array([1 / photos[entry.source, entry.label] / classes[entry.source] for entry in entries])
    return weights / weights.mean()
