"""What cross-validation says of an adapted model, and of the photos that it learnt from."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riceleaf_tools.adaptation.fitting import Fitted
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.metrics import classification

FORMAT = 1
COLUMNS = ["file", "class", "guess", "confidence", "scene", "note"]

# Why a photo was not learnt from.
NO_CLASS = "in no class folder"
COPY = "a copy of another photo"
CONFLICT = "the same photo is in two classes"
HELD_OUT = "held out by your own split"
SYNTHETIC = "synthetic"
# Why one that was learnt from is not scored.
SEEN_BY_BASE = "the base model has seen this scene"
ONLY_SCENE = "the only scene of its class"

MISLABELLED = "may be mislabelled"
OWN_AT_MOST = 0.1  # The probability of its own class in a photo that is diagnosed as another, and seems mislabelled.
ENOUGH_SCENES = 10
GOOD_RECALL = 0.9


class Guess(NamedTuple):
    photo: Photo
    truth: str
    name: str
    confidence: float


@dataclass(frozen=True)
class Assessment:
    photos: list[Photo]
    classes: list[str]
    labels: np.ndarray
    fitted: Fitted
    is_new: np.ndarray  # Whether the base never saw each photo's scene.
    left_out: dict[Photo, str]
    min_confidence: float

    @functools.cached_property
    def guesses(self) -> list[Guess]:
        """For each photo, by a head that never saw its scene."""
        return [
            Guess(photo, self.classes[label], self.classes[chances.argmax()], float(chances.max()))
            for photo, label, chances in zip(self.photos, self.labels, self.fitted.held_out, strict=True)
        ]

    @functools.cached_property
    def scored(self) -> list[Guess]:
        return [self.guesses[index] for index in np.flatnonzero(self.fitted.is_testable & self.is_new)]

    @functools.cached_property
    def unscored(self) -> dict[Photo, str]:
        reasons = {self.photos[index]: SEEN_BY_BASE for index in np.flatnonzero(~self.is_new)}
        return reasons | {self.photos[index]: ONLY_SCENE for index in np.flatnonzero(~self.fitted.is_testable)}

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        return self._summary(self.scored)

    @property
    def diagnosed(self) -> dict[str, Any]:
        """The scores of the photos for which the answer would not be unsure."""
        return self._summary([guess for guess in self.scored if guess.confidence >= self.min_confidence])

    def _summary(self, guesses: list[Guess]) -> dict[str, Any]:
        truth = [guess.truth for guess in guesses]
        names = [guess.name for guess in guesses]
        return classification.summary(truth, names, [guess.photo.scene for guess in guesses], self.classes)

    @property
    def confusion(self) -> np.ndarray:
        """Scored photos by [class, guess]."""
        truth = [guess.truth for guess in self.scored]
        return classification.confusion(truth, [guess.name for guess in self.scored], self.classes)[:-1, :-1]

    @property
    def confusions(self) -> list[tuple[tuple[str, str], int]]:
        """Each (class, guess) that is wrong, with its count, the commonest first."""
        return Counter((guess.truth, guess.name) for guess in self.scored if guess.truth != guess.name).most_common()

    @functools.cached_property
    def mislabelled(self) -> list[Guess]:
        """The least like their own class first."""
        own = self.fitted.held_out[np.arange(len(self.labels)), self.labels]
        is_sure = self.fitted.held_out.max(1) >= self.min_confidence
        suspects = np.flatnonzero((own <= OWN_AT_MOST) & is_sure & self.fitted.is_testable)
        return [self.guesses[index] for index in suspects[np.argsort(own[suspects], kind="stable")]]

    @property
    def scene_counts(self) -> Counter[str]:
        return Counter(name for name, _ in {(guess.truth, guess.photo.scene) for guess in self.guesses})

    @property
    def needing_photos(self) -> list[str]:
        """The classes with few scenes or many misses. First come those whose recall may well be lowest."""
        rows = self.scores["classes"]
        counts = self.scene_counts
        missed = {name for name, row in rows.items() if row["recall"] is not None and row["recall"] < GOOD_RECALL}
        needy = [name for name in self.classes if name in missed or counts[name] < ENOUGH_SCENES]
        return sorted(needy, key=lambda name: ((rows[name]["recall_interval"] or [0])[0], counts[name]))

    def rows(self) -> list[list[Any]]:
        """One for each photo in DATA, under `COLUMNS`."""
        notes = {photo: f"not scored: {reason}" for photo, reason in self.unscored.items()}
        notes |= {guess.photo: MISLABELLED for guess in self.mislabelled}
        rows = []
        for (photo, truth, name, confidence), is_testable in zip(self.guesses, self.fitted.is_testable, strict=True):
            guess = [name, round(confidence, 4)] if is_testable else ["", ""]
            rows.append([photo.path.as_posix(), truth, *guess, photo.scene, notes.get(photo, "")])
        for photo, reason in self.left_out.items():
            rows.append([photo.path.as_posix(), photo.image_class or "", "", "", "", f"left out: {reason}"])
        return sorted(rows, key=lambda row: row[0])

    def as_json(self) -> dict[str, Any]:
        diagnosed = self.diagnosed
        return {
            "format": FORMAT,
            "learnt_from": len(self.photos),
            **self.scores,
            "diagnosed": {key: value for key, value in diagnosed.items() if key != "classes"},
            "confusion": self.confusion.tolist(),
            "mislabelled": [guess.photo.path.as_posix() for guess in self.mislabelled],
            "needs_more_photos": self.needing_photos,
            "not_scored": Counter(self.unscored.values()),
            "left_out": Counter(self.left_out.values()),
        }
