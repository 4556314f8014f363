"""Anchors, and the scale at which photos are seen, fitted to the training boxes."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans2

from riceleaf_tools.vision.boxes import Boxes, area

CELLS_PER_SIDE = 3.5  # A box belongs on the map where it is about this many cells across.
TINY = 6  # A box's side in the network's pixels.
COMFORTABLE = 11
MIN_ZOOM = 1.5
MAX_ZOOM = 8


def _small_side(boxes: Boxes) -> float:
    """The side that three quarters of each class's boxes reach."""
    sides = np.sqrt(area(boxes.xyxy))
    return min((float(np.quantile(sides[boxes.names == name], 0.25)) for name in set(boxes.names)), default=8)


def zoom(boxes: Sequence[Boxes], shrinkage: Sequence[float]) -> float:
    """How many times closer than the whole photo the network should look; 1 unless the boxes would be tiny.

    `boxes` are each photo's in the network's pixels, and `shrinkage` is how many times larger that photo is.
    """
    large = [(own, factor) for own, factor in zip(boxes, shrinkage, strict=True) if factor >= MIN_ZOOM and len(own)]
    if not large or _small_side(Boxes.join(boxes)) >= TINY:
        return 1.0
    small = _small_side(Boxes.join([own for own, _ in large]))
    detail = float(np.quantile([factor for _, factor in large], 0.75))  # Enlarging past the pixels shows no more.
    return round(min(COMFORTABLE / small, detail, MAX_ZOOM), 1) if small < TINY else 1.0


def finest_level(boxes: Boxes, low: int, high: int) -> int:
    """The coarsest level from `low` up whose cells fit twice across three quarters of each class's boxes."""
    small = _small_side(boxes)
    # Stride 8 stays even for large boxes, since the photos of tomorrow may be taken from further away.
    return int(np.clip(np.floor(np.log2(small / 2)), low, max(low, min(3, high))))


def shapes(boxes: Boxes, strides: Sequence[int], count: int) -> list[np.ndarray]:
    """For each stride, `count` widths and heights: k-means of the logarithms of the boxes that belong there."""
    sizes = np.log(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2])
    sizes = np.concatenate([sizes, sizes[:, ::-1]])  # Leaves have no upright.
    homes = np.log(CELLS_PER_SIDE * np.array(strides))
    levels = np.abs(sizes.mean(1, keepdims=True) - homes).argmin(1)
    return [np.exp(_means(sizes[levels == level], count, home)) for level, home in enumerate(homes)]


def _means(points: np.ndarray, count: int, default: float) -> np.ndarray:
    if not len(points):
        return default + np.linspace(-0.3, 0.3, count + 2)[1:-1, None] * np.ones(2)
    ordered = points[np.lexsort((points[:, 0], points.sum(1)))]
    centres = ordered[((np.arange(count) + 0.5) / count * len(points)).astype(int)]
    with warnings.catch_warnings(action="ignore"):  # A cluster without boxes stays where it began, which is fine.
        return np.asarray(kmeans2(points, centres, iter=20, minit="matrix")[0])
