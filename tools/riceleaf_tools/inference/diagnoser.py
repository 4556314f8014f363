"""The included network that judges a photo as a whole: which disease it shows, and whether it shows rice at all."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.inference import exported
from riceleaf_tools.util import files
from riceleaf_tools.vision import images

FORMAT = 1
SHIPPED = SHIPPED_WEIGHTS / "diagnoser.onnx"
CARD = "riceleaf.json"
EMBEDDING = "dinov2-small"  # Models store embeddings. Rename this if new weights change them.
PATCH = 14  # Pixels a side.
LONGEST = 4  # A photo more than this many times as long as wide is squeezed.


@dataclass(frozen=True)
class Reading:
    probabilities: np.ndarray  # Of each class, calibrated on sources that training left out. They sum to at most 1.
    not_rice: float
    embedding: np.ndarray  # Of unit length: what the photo looks like as a whole.
    features: np.ndarray  # With the lesions weighed in, for a classifier of other classes.


def input_size(photo: Any, size: int, xp: Any = np) -> Any:
    """From a photo's width and height, those in whole patches that keep its shape and have about `size`² pixels."""
    stretch = xp.sqrt(xp.clip(photo / photo[::-1], 1 / LONGEST, LONGEST))
    return PATCH * xp.round(size / PATCH * stretch)


class Diagnoser:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.session = exported.session(path)
        card = json.loads(self.session.get_modelmeta().custom_metadata_map[CARD])
        files.check_format(path, card["format"], FORMAT)
        self.classes: list[str] = card["classes"]
        self.size: int = card["size"]
        self.min_confidence: float = card["min_confidence"]  # Below it the answer is unsure.
        self.max_not_rice: float = card["max_not_rice"]  # Above it the answer is unfamiliar.
        self.trained_on: list[str] = card["trained_on"]

    @staticmethod
    @functools.cache
    def load(path: Path = SHIPPED) -> "Diagnoser":
        return Diagnoser(path)

    def read(self, pixels: np.ndarray, size: int | None = None) -> Reading:
        """`pixels` is an RGB photo of any size. A smaller `size` than the diagnoser's own is faster."""
        width, height = input_size(np.array(images.size_of(pixels), np.float32), size or self.size)
        framed = images.resize(pixels, int(width), int(height))
        outputs = self.session.run(["probabilities", "not_rice", "embedding", "features"], {"pixels": framed[None]})
        probabilities, not_rice, embedding, features = (output[0] for output in outputs)
        return Reading(probabilities, float(not_rice), embedding, features)
