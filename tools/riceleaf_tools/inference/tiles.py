"""Searching a large photo in parts too, for the spots that shrinking it would lose."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from riceleaf_tools.inference import views
from riceleaf_tools.inference.settings import Frame, Selection
from riceleaf_tools.vision.boxes import Boxes

LARGE = 8  # Times the network's input. With 256 px, video up to 1080p is not tiled.
ZOOM = 4  # A tile's side is the photo's longer one over this.
OVERLAP = 0.25  # Of a tile, and so the largest box that is sure to lie whole in one. The whole view finds larger ones.
EDGE = 0.01  # Of a tile. A box this near a cut may be part of something larger.


def is_large(size: tuple[int, int], frame: Frame) -> bool:
    return max(size) >= LARGE * max(frame.size)


def windows(size: tuple[int, int]) -> np.ndarray:
    """xyxy, evenly spread: 20 for a 4:3 photo, whatever its size."""
    side = math.ceil(max(size) / ZOOM)
    starts = [
        np.linspace(0, spare := max(length - side, 0), math.ceil(spare / (side * (1 - OVERLAP)) - 0.01) + 1).round()
        for length in size
    ]
    corners = np.array(list(itertools.product(*starts)), int)
    return np.hstack([corners, np.minimum(corners + side, size)])


def merged(whole: Boxes, parts: Iterable[Boxes], places: np.ndarray, rules: Selection) -> Boxes:
    """`whole` is in the photo's pixels, and each of `parts` in shares of its window."""
    limit, middles, found = places.max(0), (places[:, :2] + places[:, 2:]) / 2, [whole]
    for index, (part, window) in enumerate(zip(parts, places, strict=True)):
        is_cut = np.concatenate([window[:2] > 0, window[2:] < limit[2:]])
        touches = (np.hstack([part.xyxy[:, :2] < EDGE, part.xyxy[:, 2:] > 1 - EDGE]) & is_cut).any(1)
        part = part.resized((1, 1), sides := window[2:] - window[:2])
        low, high = part.xyxy[:, :2] + window[:2], part.xyxy[:, 2:] + window[:2]
        # A spot belongs to the tile whose middle is nearest. Two views of a few pixels overlap too little for NMS.
        away = np.abs((low + high)[:, None] / 2 - middles)
        is_own = (away[:, index] <= away.min(1) + 2 * EDGE * sides).all(1)
        found.append(
            part.moved(np.hstack([low, high]))[is_own & ~touches & (high - low <= OVERLAP * sides.max()).all(1)]
        )
    if not len(joined := Boxes.join(found)):
        return joined
    names, columns = np.unique(joined.names, return_inverse=True)
    scores = np.eye(len(names))[columns] * joined.scores[:, None]
    corners, columns, scores = views.select(joined.xyxy[:, None], scores, replace(rules, vote_iou=0))
    return Boxes.of(corners, names[columns], scores)
