"""Anchors fitted to the training boxes."""

from collections.abc import Sequence

import numpy as np

from riceleaf_tools.vision.boxes import Boxes

CELLS_PER_SIDE = 3.5  # A box belongs on the map where it is about this many cells across.


def finest_level(boxes: Boxes, low: int, high: int) -> int:
    """The coarsest level from `low` up whose cells fit twice across three quarters of each class's boxes."""
    sides = np.sqrt(np.prod(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2], 1))
    small = min((np.quantile(sides[boxes.names == name], 0.25) for name in set(boxes.names)), default=8)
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
    for _ in range(20):
        owners = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        centres = np.array([points[owners == k].mean(0) if (owners == k).any() else c for k, c in enumerate(centres)])
    return centres
