"""Whether a photo is like any that a model trained on, by the diagnoser's embeddings."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riceleaf_tools.inference.diagnoser import EMBEDDING, Diagnoser
from riceleaf_tools.util.progress import bar, say

SIZE = 168  # A detector's photos are embedded at this size, in a third of the time of a diagnosis.
MAX_EXAMPLES = 128  # Stored with a model, at 384 bytes each.
SAMPLE = 64  # Training photos, and as many validation photos, that are embedded for a detector.
STRANGEST = 0.02  # So many of the user's own photos may be strays, and do not set the threshold.
MARGIN = 0.03


@dataclass(frozen=True)
class Familiarity:
    examples: np.ndarray  # [N, D]: embeddings of training photos, of unit length.
    min_similarity: float  # The cosine to the nearest of them, below which a photo is unfamiliar.

    @staticmethod
    def of(
        embeddings: np.ndarray, scenes: Sequence[int] | np.ndarray, held_out: np.ndarray | None = None
    ) -> "Familiarity":
        """A photo is unfamiliar if it is clearly further from the examples than the user's own photos are.

        Each training photo is compared with the other scenes alone, as a new photo would be.
        """
        chosen = _covering(embeddings, MAX_EXAMPLES)
        examples = _unit(_eight_bit(embeddings[chosen]))
        is_other_scene = np.asarray(scenes)[:, None] != np.asarray(scenes)[chosen]
        nearest = [np.where(is_other_scene, embeddings @ examples.T, -1).max(1)]
        if held_out is not None and len(held_out):
            nearest.append((held_out @ examples.T).max(1))
        lowest = min(np.quantile(values, STRANGEST, method="lower") for values in nearest)
        margin = MARGIN + 1 / len(set(scenes))  # A few scenes show little of how photos vary.
        return Familiarity(examples, float(lowest - margin))

    def knows(self, embedding: Any, xp: Any = np) -> Any:
        return xp.max(embedding @ self.examples.T) >= self.min_similarity

    def as_json(self) -> dict[str, Any]:
        rows = [base64.b64encode(row.tobytes()).decode() for row in _eight_bit(self.examples)]
        return {"examples": rows, "min_similarity": self.min_similarity}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Familiarity":
        rows = [np.frombuffer(base64.b64decode(row), np.int8) for row in stored["examples"]]
        return Familiarity(_unit(np.stack(rows)), stored["min_similarity"])


def _covering(embeddings: np.ndarray, count: int) -> list[int]:
    """The positions of `count` that leave none far away: each in turn is the furthest from those before it."""
    chosen = [0]
    nearest = embeddings @ embeddings[0]
    while len(chosen) < min(count, len(embeddings)):
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, embeddings @ embeddings[chosen[-1]])
    return chosen


def _eight_bit(rows: np.ndarray) -> np.ndarray:
    return np.round(127 * rows / np.abs(rows).max(1, keepdims=True)).astype(np.int8)


def _unit(rows: np.ndarray) -> np.ndarray:
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def embed(pixels: np.ndarray) -> np.ndarray:
    return Diagnoser.load().read(pixels, SIZE).embedding


def measure(training: Sequence[Any], validation: Sequence[Any]) -> dict[str, Any]:
    """What a detector's header stores. Both are `records.Example`s, of which a sample is embedded."""
    training = _sample(training)
    examples = bar("Learning what the photos look like", [*training, *_sample(validation)])
    embeddings = np.stack([embed(example.read_pixels(4 * SIZE)) for example in examples])
    count = len(training)
    familiarity = Familiarity.of(embeddings[:count], [example.scene for example in training], embeddings[count:])
    return familiarity.as_json() | {"diagnoser": EMBEDDING}


def _sample(examples: Sequence[Any]) -> list[Any]:
    """The classes take turns, so that a rare one is not missed."""
    by_class: dict[str | None, list[Any]] = {}
    for index in np.random.default_rng(0).permutation(len(examples)):
        by_class.setdefault(examples[index].boxes.commonest(), []).append(examples[index])
    return [own[turn] for turn in range(SAMPLE) for own in by_class.values() if turn < len(own)][:SAMPLE]


def judge(stored: dict[str, Any] | None) -> Callable[[np.ndarray], bool] | None:
    """From what `measure` gave, the test of an RGB photo. Models of the first release have none."""
    if not stored:
        return None
    if stored["diagnoser"] != EMBEDDING:
        say("Note: another version of riceleaf trained this model, so it cannot say which photos are unfamiliar")
        return None
    familiarity = Familiarity.from_json(stored)
    return lambda pixels: bool(familiarity.knows(embed(pixels)))
