"""What is said of a photo as a whole: `diagnosed`, `unsure` or `unfamiliar`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from riceleaf_tools.metrics import diagnosis as calibration
from riceleaf_tools.vision.boxes import Boxes

DIAGNOSED = "diagnosed"
UNSURE = "unsure"
UNFAMILIAR = "unfamiliar"

# Why a photo was not diagnosed.
LOW_CONFIDENCE = "low_confidence"
NOTHING_FOUND = "nothing_found"  # Which is not to say healthy.
NOT_RICE = "not_rice"
UNLIKE_TRAINING = "unlike_training"

BETTER_PHOTO = "Take another photo: one leaf filling the frame, its symptoms in focus, in daylight without glare."
ADVICE = {
    LOW_CONFIDENCE: BETTER_PHOTO,
    NOTHING_FOUND: f"Finding nothing does not show that the leaf is healthy. {BETTER_PHOTO}",
    NOT_RICE: "This model knows only rice. If this is rice, take a closer photo in which the plant fills the frame.",
    UNLIKE_TRAINING: "Take the photo as the training photos were taken, or add photos like it and train again.",
}
LIKELIEST = 3
UNLIKELY = 0.05  # A runner-up below this is not worth naming.
MIN_BOX_CONFIDENCE = 0.5  # A diagnosis from boxes that is more often wrong than right is not given.


@dataclass(frozen=True)
class Diagnosis:
    answer: str
    name: str | None = None  # The best guess, also when unsure.
    confidence: float | None = None  # That `name` is right. None for a detector with too few validation photos.
    likeliest: dict[str, float] = field(default_factory=dict)  # Probabilities by class, highest first.
    reason: str | None = None  # None if diagnosed.

    @staticmethod
    def from_probabilities(
        classes: Sequence[str], probabilities: np.ndarray, min_confidence: float, unfamiliar: str = ""
    ) -> "Diagnosis":
        """`unfamiliar` is NOT_RICE or UNLIKE_TRAINING if the probabilities do not apply to this photo."""
        if unfamiliar == NOT_RICE:
            return Diagnosis(UNFAMILIAR, reason=NOT_RICE)
        best, *others = np.argsort(-probabilities, kind="stable")[:LIKELIEST]
        named = [best, *(index for index in others if probabilities[index] >= UNLIKELY)]
        likeliest = {classes[index]: float(probabilities[index]) for index in named}
        diagnosis = _judged(classes[best], float(probabilities[best]), likeliest, min_confidence)
        return diagnosis.unlike_training() if unfamiliar else diagnosis

    @staticmethod
    def from_boxes(found: Boxes, min_score: float, weights: Sequence[float] | None) -> "Diagnosis":
        """The class of the best box. `found` must reach down to `FLOOR`, since weak rivals lower the confidence."""
        found = found[found.scores >= min(min_score, calibration.FLOOR)]
        if not len(found):
            return Diagnosis(UNSURE, reason=NOTHING_FOUND)
        name = found.names[found.scores.argmax()]
        if found.scores.max() < min_score:
            return Diagnosis(UNSURE, name, reason=NOTHING_FOUND)
        if not weights:
            return Diagnosis(DIAGNOSED, name)
        confidence = calibration.confidence(found, weights)
        return _judged(name, confidence, _likeliest(found, name, confidence), MIN_BOX_CONFIDENCE)

    def unlike_training(self) -> "Diagnosis":
        """The guess stays, but not its confidence, which holds only for photos like the training ones."""
        return Diagnosis(UNFAMILIAR, self.name, reason=UNLIKE_TRAINING)

    @property
    def advice(self) -> str | None:
        return ADVICE[self.reason] if self.reason else None

    @property
    def summary(self) -> str:
        """The class if diagnosed, and else the answer in a few words."""
        words = {NOTHING_FOUND: "nothing found", NOT_RICE: "not rice", UNLIKE_TRAINING: "unlike the training photos"}
        if self.reason:
            return words.get(self.reason, UNSURE)
        return str(self.name)

    def __str__(self) -> str:
        if self.reason == LOW_CONFIDENCE:
            guesses = ", ".join(f"{name} {_percent(chance)}" for name, chance in self.likeliest.items())
            return f"{UNSURE} ({guesses})"
        if self.answer == UNFAMILIAR:
            return f"{UNFAMILIAR} ({self.summary})"
        if self.confidence is None:
            return self.summary
        return f"{self.name} ({_percent(self.confidence)} confident)"


def _judged(name: str, confidence: float, likeliest: dict[str, float], min_confidence: float) -> Diagnosis:
    if confidence >= min_confidence:
        return Diagnosis(DIAGNOSED, name, confidence, likeliest)
    return Diagnosis(UNSURE, name, confidence, likeliest, LOW_CONFIDENCE)


def _likeliest(found: Boxes, name: str, confidence: float) -> dict[str, float]:
    """The other classes share the chance that `name` is wrong by the scores of their best boxes, but never pass it."""
    best = {rival: found.scores[found.names == rival].max() for rival in set(found.names) - {name}}
    likeliest = {name: confidence}
    for rival in sorted(best, key=lambda rival: (-best[rival], rival))[: LIKELIEST - 1]:
        chance = min(confidence, (1 - confidence) * best[rival] / sum(best.values()))
        if chance >= UNLIKELY:
            likeliest[rival] = float(chance)
    return likeliest


def _percent(probability: float) -> str:
    return f"{min(probability, 0.99):.0%}"
