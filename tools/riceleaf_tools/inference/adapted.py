"""A model that `riceleaf adapt` made: the diagnoser, with a linear head for the user's own classes.

It is a folder. The diagnoser that the head was fitted to is kept in it, since a later release will include another.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from riceleaf_tools.data import diseases
from riceleaf_tools.inference import included
from riceleaf_tools.inference.diagnoser import Diagnoser, Reading
from riceleaf_tools.inference.diagnosis import NOT_RICE, UNLIKE_TRAINING, Diagnosis
from riceleaf_tools.inference.familiarity import Familiarity
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

FORMAT = 1
KIND = "riceleaf adapted model"
HEAD_FILE = "adapted.safetensors"
BASE_FILE = "diagnoser.onnx"
LEAST_PROBABILITY = 1e-3  # So that a class which the diagnoser wrongly rules out can still be learnt.


def head_inputs(features: Any, base_probabilities: Any, xp: Any = np) -> Any:
    """What a head weighs: the diagnoser's features, and then its opinion of each of its own classes."""
    return xp.concatenate([features, xp.log(base_probabilities + LEAST_PROBABILITY)], -1)


@dataclass(frozen=True)
class Head:
    classes: list[str]
    weights: np.ndarray  # [inputs, classes]
    bias: np.ndarray  # [classes]

    @staticmethod
    def of_diagnoser(classes: list[str], input_count: int) -> "Head":
        """The head that repeats the diagnoser's own opinion."""
        weights = np.eye(input_count, len(classes), len(classes) - input_count, np.float32)
        return Head(classes, weights, np.zeros(len(classes), np.float32))

    def logits(self, inputs: Any) -> Any:
        return inputs @ self.weights + self.bias

    def probabilities(self, features: Any, base_probabilities: Any, xp: Any = np) -> Any:
        logits = self.logits(head_inputs(features, base_probabilities, xp))
        odds = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
        return odds / xp.sum(odds, axis=-1, keepdims=True)


@dataclass(frozen=True)
class Adapted:
    diagnoser: Diagnoser
    head: Head
    familiarity: Familiarity
    size: int  # At which photos are read. See `diagnoser.input_size`.
    min_confidence: float
    max_not_rice: float  # 1 if its photos were of another crop.
    learnt_from: list[str]  # The identities of the photos that came after the diagnoser's.

    @property
    def classes(self) -> list[str]:
        return self.head.classes

    @property
    def trained_on(self) -> list[str]:
        return sorted({*self.diagnoser.trained_on, *self.learnt_from})

    @property
    def is_of_rice(self) -> bool:
        return self.max_not_rice < 1

    def diagnose(self, pixels: np.ndarray) -> Diagnosis:
        reading = self.diagnoser.read(pixels, self.size)
        probabilities = self.head.probabilities(reading.features, reading.probabilities)
        return Diagnosis.from_probabilities(self.classes, probabilities, self.min_confidence, self._unfamiliar(reading))

    def _unfamiliar(self, reading: Reading) -> str:
        if self.familiarity.knows(reading.embedding):
            return ""
        return NOT_RICE if reading.not_rice > self.max_not_rice else UNLIKE_TRAINING

    def save(self, folder: Path) -> None:
        base = self.diagnoser.path.read_bytes()
        card = {
            "classes": self.classes,
            "familiarity": self.familiarity.as_json(),
            "size": self.size,
            "min_confidence": self.min_confidence,
            "max_not_rice": self.max_not_rice,
            "learnt_from": self.learnt_from,
            "base_sha256": files.digest(base),
        }
        arrays = {"weights": self.head.weights, "bias": self.head.bias}
        arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        # One entry, since several are written in no fixed order.
        metadata = {KIND: json.dumps({"format": FORMAT, **card})}
        files.write(folder / BASE_FILE, base, durable=True)
        files.write(folder / HEAD_FILE, safetensors.numpy.save(arrays, metadata), durable=True)

    @staticmethod
    def load(model: Path) -> "Adapted":
        """`model` is the folder, or the head's file in it."""
        path = model / HEAD_FILE if model.is_dir() else model
        try:
            with safetensors.safe_open(path, "numpy") as file:
                card = json.loads(file.metadata()[KIND])
                files.check_format(path, card["format"], FORMAT)
                head = Head(card["classes"], file.get_tensor("weights"), file.get_tensor("bias"))
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
            raise UserError(f"{path}: damaged, or not made by `riceleaf adapt`") from None
        base = path.with_name(BASE_FILE)
        if not base.is_file() or files.digest_file(base) != card["base_sha256"]:
            raise UserError(f"{base}: missing, damaged, or from another model. Copy the whole folder, or adapt again")
        limits = card["size"], card["min_confidence"], card["max_not_rice"]
        familiarity = Familiarity.from_json(card["familiarity"])
        return Adapted(Diagnoser(base), head, familiarity, *limits, card["learnt_from"])


def load(model: Path) -> Model:
    """With the included detector for the boxes of the rice diseases that it knows, under the user's names for them."""
    classifier = Adapted.load(model)
    if not classifier.is_of_rice:
        return Model(None, classifier)
    detector = included.detector()
    names = {theirs: ours for ours, theirs in diseases.matching(classifier.classes, detector.header.classes).items()}
    detector.header = replace(detector.header, classes=[names.get(name, name) for name in detector.header.classes])
    return Model(detector if any(not diseases.is_healthy(name) for name in names) else None, classifier)


def is_adapted(model: Path) -> bool:
    return (model / HEAD_FILE).is_file() or (model.name == HEAD_FILE and model.is_file())
