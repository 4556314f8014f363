"""Anchors and the box coder, shared by both detectors.

Functions that take `xp` run on NumPy in the input pipeline and on `keras.ops` inside a network.
Axes: A anchors or proposals.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from detect_tf.pipeline_config.settings import AnchorGrid

MAX_LOG_GROWTH = math.log(1000 / 16)  # Keeps an untrained network's boxes finite.


def lay_out(grids: Sequence[AnchorGrid], maps: Sequence[Sequence[int]], size: tuple[int, int]) -> np.ndarray:
    """[A, 4] in the order of the predictions: by map, row, column and shape. `maps` holds (rows, columns)."""
    anchors = []
    for grid, (rows, columns) in zip(grids, maps, strict=True):
        stride = np.array(grid.stride or (size[0] / columns, size[1] / rows))
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)
        centres = (cells * stride + (grid.offset if grid.stride else stride / 2))[:, :, None]
        half = np.array(grid.shapes) / 2
        anchors.append(np.concatenate([centres - half, centres + half], -1).reshape(-1, 4))
    return np.concatenate(anchors).astype(np.float32)


def groups(grids: Sequence[AnchorGrid], maps: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """For each shape on each map, the positions of its anchors in `lay_out`."""
    start = 0
    found = list[np.ndarray]()
    for grid, (rows, columns) in zip(grids, maps, strict=True):
        end = start + rows * columns * len(grid.shapes)
        found.extend(np.arange(start, end).reshape(-1, len(grid.shapes)).T)
        start = end
    return found


def centre_and_size(xyxy: Any, xp: Any = np) -> tuple[Any, Any]:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2, xp.maximum(xyxy[..., 2:] - xyxy[..., :2], 1e-3)


def encode(boxes: Any, anchors: Any, scales: Sequence[float], xp: Any = np) -> Any:
    """Ren and others, equation 2: (tx, ty, tw, th), times `scales`."""
    centre, size = centre_and_size(boxes, xp)
    anchor_centre, anchor_size = centre_and_size(anchors, xp)
    offsets = xp.concatenate([(centre - anchor_centre) / anchor_size, xp.log(size / anchor_size)], axis=-1)
    return offsets * np.array(scales, np.float32)


def decode(offsets: Any, anchors: Any, scales: Sequence[float], xp: Any = np) -> Any:
    offsets = offsets / np.array(scales, np.float32)
    anchor_centre, anchor_size = centre_and_size(anchors, xp)
    centre = offsets[..., :2] * anchor_size + anchor_centre
    half = xp.exp(xp.minimum(offsets[..., 2:], MAX_LOG_GROWTH)) * anchor_size / 2
    return xp.concatenate([centre - half, centre + half], axis=-1)
