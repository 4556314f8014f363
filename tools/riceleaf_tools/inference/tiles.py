"""Searching a large photo in parts too, for the spots that shrinking it would lose."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from riceleaf_tools.inference import views
from riceleaf_tools.inference.settings import Frame, Selection
from riceleaf_tools.vision.boxes import Boxes, area, overlap

LARGE = 8  # Times the network's input. With 256 px, video up to 1080p is not tiled.
ZOOM = 4  # A tile's side is the photo's longer one over this.
OVERLAP = 0.25  # Of a tile, and so the largest box that is sure to lie whole in one. The whole view finds larger ones.
EDGE = 0.01  # Of a tile. A box this near a cut may be part of something larger.
HANDOVER = 0.75  # Of that largest box. From here up two rounds of tiles both look, so that none falls between.
INSIDE = 0.8  # Of a box's area, for it to count as lying in another.
LOOSEST = 25  # Times a spot's area. A larger box round it marks something else.
NEARLY = 0.75  # Of a box's score, for another to be about as good.


def is_large(size: tuple[int, int], frame: Frame) -> bool:
    return max(size) >= LARGE * max(frame.size)


def zooms(learnt: float, size: tuple[int, int], frame: Frame) -> list[float]:
    """How many times closer than the whole photo each round of tiles looks, for a detector that trained on crops.

    Each is about twice as close as the one before, and none is closer than the photo's own pixels allow.
    """
    closest = min(learnt, max(size) / max(frame.size))
    rounds = round(math.log2(max(closest, 1)))
    return [closest ** (number / rounds) for number in range(1, rounds + 1)]


def windows(size: tuple[int, int], zoom: float = ZOOM) -> np.ndarray:
    """xyxy, evenly spread: by default 20 for a 4:3 photo, whatever its size."""
    side = math.ceil(max(size) / zoom)
    starts = [
        np.linspace(0, spare := max(length - side, 0), math.ceil(spare / (side * (1 - OVERLAP)) - 0.01) + 1).round()
        for length in size
    ]
    corners = np.array(list(itertools.product(*starts)), int)
    return np.hstack([corners, np.minimum(corners + side, size)])


def too_large_for(places: np.ndarray, boxes: Boxes) -> Boxes:
    """Those of `boxes` that these tiles may miss. A detector that trained on crops sees the others better in them."""
    side = (places[0, 2:] - places[0, :2]).max()
    return boxes[(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).max(1) > HANDOVER * OVERLAP * side]


def merged(whole: Boxes, parts: Iterable[Boxes], places: np.ndarray, rules: Selection, uncapped_from: float) -> Boxes:
    """`whole` is in the photo's pixels, and each of `parts` is normalized to its window."""
    in_tiles = Boxes.join(_own(part, index, places) for index, part in enumerate(parts))
    joined = _without_nested(whole, in_tiles)
    if not len(joined):
        return joined
    columns = np.unique(joined.names, return_inverse=True)[1]
    apart = joined.xyxy + (joined.xyxy.max() + 1) * columns[:, None]  # One pass then serves all classes.
    kept = views.NUMPY.nms(apart, joined.scores, rules.nms_iou)
    return joined[kept[: max(rules.max_total, int((joined.scores[kept] >= uncapped_from).sum()))]]


def _own(part: Boxes, index: int, places: np.ndarray) -> Boxes:
    """The boxes that a tile answers for, in the photo's pixels."""
    window = places[index]
    sides = window[2:] - window[:2]
    is_cut = np.concatenate([window[:2] > 0, window[2:] < places.max(0)[2:]])
    touches = (np.hstack([part.xyxy[:, :2] < EDGE, part.xyxy[:, 2:] > 1 - EDGE]) & is_cut).any(1)
    low = part.xyxy[:, :2] * sides + window[:2]
    high = part.xyxy[:, 2:] * sides + window[:2]
    # A spot belongs to the tile whose middle is nearest. Two views of a few pixels overlap too little for NMS.
    away = np.abs((low + high)[:, None] - (places[:, :2] + places[:, 2:])) / 2
    is_nearest = (away[:, index] <= away.min(1) + 2 * EDGE * sides).all(1)
    is_small = (high - low <= OVERLAP * sides.max()).all(1)
    return part.moved(np.hstack([low, high]))[is_nearest & is_small & ~touches]


def _without_nested(whole: Boxes, in_tiles: Boxes) -> Boxes:
    """The whole view sees a spot blurred, and boxes it too loosely for NMS to match it with a tile's box.

    Of such a pair the better stays, whatever their classes. A box round several spots gives way to them.
    """
    outer = area(whole.xyxy)[:, None]
    inner = area(in_tiles.xyxy)
    is_inside = overlap(whole.xyxy[:, None], in_tiles.xyxy) >= INSIDE * inner
    is_nested = is_inside & (outer <= LOOSEST * inner)
    relative_scores = in_tiles.scores / whole.scores[:, None]
    is_same_class = whole.names[:, None] == in_tiles.names
    is_round_several = (is_nested & is_same_class & (relative_scores >= NEARLY)).sum(1) > 1
    gives_way = is_round_several | (is_nested & (relative_scores >= 1)).any(1)
    return Boxes.join([whole[~gives_way], in_tiles[~is_nested[~gives_way].any(0)]])
