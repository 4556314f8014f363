"""The rules of `inference.diagnosis` without an `if`, so that they can be part of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riceleaf.web.offline.array_ops import ranked
from riceleaf.web.offline.tracing import Tensor
from riceleaf_tools.inference import diagnosis
from riceleaf_tools.metrics.diagnosis import FLOOR

DIAGNOSED, LOW_CONFIDENCE, NOTHING_FOUND, NOT_RICE, UNLIKE_TRAINING = range(5)
REASONS = ("", diagnosis.LOW_CONFIDENCE, diagnosis.NOTHING_FOUND, diagnosis.NOT_RICE, diagnosis.UNLIKE_TRAINING)
ANSWERS = (diagnosis.DIAGNOSED, diagnosis.UNSURE, diagnosis.UNSURE, diagnosis.UNFAMILIAR, diagnosis.UNFAMILIAR)
NO_CLASS = -1


@dataclass(frozen=True)
class Verdict:
    outcome: Tensor  # A position in `ANSWERS` and `REASONS`.
    best: Tensor  # The position of the best guess among the classes, or `NO_CLASS`.
    likeliest: Tensor  # Positions among the classes.
    probabilities: Tensor  # Of those. Only the ones above 0 are named.

    def unless(self, condition: Tensor, outcome: int) -> "Verdict":
        """Where `condition` holds, `outcome` with no probabilities. Only a photo that is not rice loses the guess."""
        xp = self.outcome.graph
        return replace(
            self,
            outcome=xp.where(condition, outcome, self.outcome),
            best=xp.where(condition, NO_CLASS, self.best) if outcome == NOT_RICE else self.best,
            probabilities=xp.where(condition, 0.0, self.probabilities),
        )

    def outputs(self, classes: Sequence[str]) -> dict[str, Tensor]:
        """Named as in the JSON of a result, with an empty string for null."""
        xp = self.outcome.graph
        names = [*classes, ""]
        named = self.probabilities > 0
        return {
            "answer": xp.take(ANSWERS, self.outcome),
            "reason": xp.take(REASONS, self.outcome),
            "class": xp.take(names, self.best),
            "diagnosis": xp.take(names, xp.where(self.outcome == DIAGNOSED, self.best, NO_CLASS)),
            "likeliest": xp.take(names, self.likeliest[named]),
            "probabilities": self.probabilities[named],
        }


def from_probabilities(probabilities: Tensor, class_count: int, min_confidence: float) -> Verdict:
    chances, order = ranked(probabilities, min(diagnosis.LIKELIEST, class_count))
    return _judged(order, chances, min_confidence)


def from_boxes(
    columns: Tensor, scores: Tensor, class_count: int, min_score: float, weights: Sequence[float] | None
) -> Verdict:
    xp = scores.graph
    by_class = xp.where(columns[:, None] == xp.arange(class_count), scores[:, None], 0.0)
    best_scores, order = ranked(xp.max(xp.concatenate([np.zeros((1, class_count)), by_class]), axis=0), class_count)
    if weights:
        chances = _chances(best_scores, weights)[: diagnosis.LIKELIEST]
        verdict = _judged(order[: diagnosis.LIKELIEST], chances, diagnosis.MIN_BOX_CONFIDENCE)
    else:
        verdict = Verdict(xp.array(DIAGNOSED), order[0], order[:1], xp.array([0.0]))
    has_box = best_scores[0] > 0
    nothing = verdict.unless(~has_box | (best_scores[0] < min_score), NOTHING_FOUND)
    return replace(nothing, best=xp.where(has_box, order[0], NO_CLASS))


def _chances(best_scores: Tensor, weights: Sequence[float]) -> Tensor:
    """The calibrated confidence in the first class, and then the others' shares of the rest."""
    xp = best_scores.graph
    evidence = xp.maximum(xp.concatenate([[1.0], best_scores, [0.0]])[:3], FLOOR)
    confidence = xp.node("Sigmoid", xp.sum(evidence * weights, keepdims=True))
    rivals = best_scores[1:]
    shares = rivals / xp.maximum(xp.sum(rivals), 1e-9)
    return xp.concatenate([confidence, xp.minimum(confidence, (1 - confidence) * shares)])


def _judged(order: Tensor, chances: Tensor, min_confidence: float) -> Verdict:
    xp = chances.graph
    outcome = xp.where(chances[0] >= min_confidence, DIAGNOSED, LOW_CONFIDENCE)
    is_named = (order == order[0]) | (chances >= diagnosis.UNLIKELY)
    return Verdict(outcome, order[0], order, xp.where(is_named, chances, 0.0))
