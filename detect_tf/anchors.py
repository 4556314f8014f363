"""Anchors, the box coder and the matcher, shared by both detectors.

Functions that take `xp` run on NumPy in the input pipeline and on `keras.ops` inside a network.
Axes: A anchors or proposals, G true boxes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from detect_tf.settings import AnchorGrid, Matcher
from tools.boxes import iou

BACKGROUND, IGNORED = 0, -1  # Class ids start at 1.
MAX_LOG_GROWTH = math.log(1000 / 16)  # Keeps an untrained network's boxes finite.


def lay_out(grids: Sequence[AnchorGrid], maps: Sequence[Sequence[int]], size: tuple[int, int]) -> np.ndarray:
    """[A, 4] in the order of the predictions: by map, row, column and shape. `maps` holds (rows, columns)."""
    anchors = []
    for grid, (rows, columns) in zip(grids, maps, strict=True):
        stride = np.array(grid.stride or (size[0] / columns, size[1] / rows))
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)
        centres, half = (
            (cells * stride + (grid.offset if grid.stride else stride / 2))[:, :, None],
            np.array(grid.shapes) / 2,
        )
        anchors.append(np.concatenate([centres - half, centres + half], -1).reshape(-1, 4))
    return np.concatenate(anchors).astype(np.float32)


def _centre_and_size(xyxy: Any, xp: Any) -> tuple[Any, Any]:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2, xp.maximum(xyxy[..., 2:] - xyxy[..., :2], 1e-3)


def encode(boxes: Any, anchors: Any, scales: Sequence[float], xp: Any = np) -> Any:
    """Ren and others, equation 2: (tx, ty, tw, th), times `scales`."""
    (centre, size), (anchor_centre, anchor_size) = _centre_and_size(boxes, xp), _centre_and_size(anchors, xp)
    offsets = xp.concatenate([(centre - anchor_centre) / anchor_size, xp.log(size / anchor_size)], axis=-1)
    return offsets * np.array(scales, np.float32)


def decode(offsets: Any, anchors: Any, scales: Sequence[float], xp: Any = np) -> Any:
    offsets, (anchor_centre, anchor_size) = offsets / np.array(scales, np.float32), _centre_and_size(anchors, xp)
    centre = offsets[..., :2] * anchor_size + anchor_centre
    half = xp.exp(xp.minimum(offsets[..., 2:], MAX_LOG_GROWTH)) * anchor_size / 2
    return xp.concatenate([centre - half, centre + half], axis=-1)


def match(anchors: Any, boxes: Any, ids: Any, matcher: Matcher, xp: Any = np) -> tuple[Any, Any]:
    """Each anchor's class id [..., A] and true box [..., A, 4]. Padding boxes have no area, so they match nothing."""
    overlaps = iou(boxes, anchors, xp)  # [..., G, A]
    if matcher.best_anchor_is_positive:
        is_best = xp.arange(overlaps.shape[-1]) == xp.argmax(overlaps, axis=-1)[..., None]
        overlaps = xp.where(xp.logical_and(is_best, overlaps > 0), overlaps + 1, overlaps)
    best, index = xp.max(overlaps, axis=-2), xp.argmax(overlaps, axis=-2)
    unmatched = xp.where(best < matcher.negative, BACKGROUND, IGNORED)
    labels = xp.where(best >= matcher.positive, xp.take_along_axis(ids, index, axis=-1), unmatched)
    return labels, xp.take_along_axis(boxes, index[..., None], axis=-2)
