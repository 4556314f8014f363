"""How a photo is fitted to a network, and which of its boxes are kept."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Frame:
    """The network's input. With `short_side`, photos keep their shape and are padded at the right and the bottom."""

    size: tuple[int, int]  # Width and height.
    short_side: int = 0

    def filled(self, photo: Any, xp: Any = np) -> Any:
        """The width and height that a photo takes up, as float32. `xp` is NumPy or `keras.ops`."""
        if not self.short_side:
            return xp.array(self.size, "float32")
        scale = xp.minimum(self.short_side / xp.min(photo), min(self.size) / xp.max(photo))
        return xp.maximum(xp.round(photo * scale), 1.0)

    def fit(self, photo: tuple[int, int]) -> tuple[int, int]:
        width, height = self.filled(np.array(photo, np.float32))
        return int(width), int(height)


@dataclass(frozen=True)
class Selection:
    """Which of a network's many boxes become detections."""

    min_score: float
    nms_iou: float
    max_per_class: int
    max_total: int
    vote_iou: float = 0.0  # A kept box becomes the score-weighted mean of those that overlap it this much.
    views: int = 1  # How many of a photo's eight orientations are searched.
