"""Non-maximum suppression and region pooling in `keras.ops`, with static shapes.

Axes: B photos, N boxes, R regions, S samples along a region's side, H, W and C of a feature map.
"""

from collections.abc import Sequence

import numpy as np
from keras import ops

from detect_tf.modeling.layers import Tensor, interpolation
from detect_tf.modeling.losses import pick
from riceleaf_tools.vision.boxes import area, iou

REGION_CELLS = 14  # A region of 224 px belongs on the map of stride 16.


def survivors(boxes: Tensor, threshold: float) -> Tensor:
    """1 for each of `boxes` [B, N, 4], sorted best first, that greedy NMS keeps, else 0.

    A box survives if no better survivor overlaps it. Repeating that rule from "all survive" settles on the greedy
    answer (Zheng and others, 2020), usually within ten rounds.
    """
    better = np.triu(np.ones((boxes.shape[1],) * 2, np.float32), 1)
    beats = ops.cast(iou(boxes, boxes, ops) > threshold, "float32") * better
    everything = ops.ones_like(boxes[:, None, :, 0])
    alive, _ = ops.while_loop(
        lambda now, before: ops.any(ops.not_equal(now, before)),
        lambda now, _: (ops.cast(ops.equal(ops.matmul(now, beats), 0), "float32"), now),
        (everything, 0 * everything),
    )
    return alive[:, 0]


def _positions(low: Tensor, high: Tensor, samples: int) -> Tensor:
    """[B, R, S]: the centres of S equal steps from `low` to `high`, where the first cell's centre is 0."""
    steps = (np.arange(samples, dtype=np.float32) + 0.5) / samples
    return low[..., None] + (high - low)[..., None] * steps - 0.5


def _sampler(low: Tensor, high: Tensor, samples: int, length: int) -> Tensor:
    """[B, R, S, length]: the weights of linear interpolation at those positions."""
    return interpolation(_positions(low, high, samples), length, ops)


def crop(features: Tensor, boxes: Tensor, samples: int) -> Tensor:
    """Bilinear crops [B × R, S, S, C] of `boxes` [B, R, 4], given in cells, as two matrix products."""
    _, height, width, depth = features.shape
    regions = boxes.shape[1]
    down = ops.cast(_sampler(boxes[..., 1], boxes[..., 3], samples, height), features.dtype)
    across = ops.cast(_sampler(boxes[..., 0], boxes[..., 2], samples, width), features.dtype)
    down = ops.reshape(down, (-1, regions * samples, height))
    rows = ops.matmul(down, ops.reshape(features, (-1, height, width * depth)))
    rows = ops.reshape(rows, (-1, regions, samples, width, depth))
    return ops.reshape(ops.matmul(across[:, :, None], rows), (-1, samples, samples, depth))


def crop_pyramid(maps: Sequence[Tensor], strides: Sequence[int], boxes: Tensor, samples: int) -> Tensor:
    """As `crop`, for `boxes` in pixels, each from the map that suits its size (Lin and others, 2017, equation 1).

    It looks cells up, since matrix products over a fine map would take gigabytes.
    """
    depth = maps[0].shape[-1]
    cells = ops.concatenate([ops.reshape(x, (-1, x.shape[1] * x.shape[2], depth)) for x in maps], 1)
    shapes = np.array([x.shape[1:3] for x in maps], np.int32)
    starts = (np.cumsum(shapes.prod(1)) - shapes.prod(1)).astype(np.int32)
    thresholds = np.square(REGION_CELLS * np.array(strides[1:], np.float32))
    level = ops.sum(ops.cast(area(boxes)[..., None] >= thresholds, "int32"), axis=-1)
    boxes = boxes / ops.take(np.array(strides, np.float32), level)[..., None]
    height = ops.take(shapes[:, 0], level)[..., None]
    width = ops.take(shapes[:, 1], level)[..., None]
    start = ops.take(starts, level)[..., None]

    crops = 0.0
    for row, row_weight in _neighbours(_positions(boxes[..., 1], boxes[..., 3], samples), height):
        for column, column_weight in _neighbours(_positions(boxes[..., 0], boxes[..., 2], samples), width):
            index = (start + row * width)[..., None] + column[..., None, :]
            weight = ops.cast(row_weight[..., None] * column_weight[..., None, :], cells.dtype)
            values = pick(cells, ops.reshape(index, (-1, boxes.shape[1] * samples * samples)))
            crops += ops.reshape(values, (-1, samples, samples, depth)) * ops.reshape(weight, (-1, samples, samples, 1))
    return crops


def _neighbours(at: Tensor, length: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The cell on either side of each position, with its weight."""
    at = ops.minimum(ops.maximum(at, 0.0), ops.cast(length - 1, "float32"))
    before = ops.cast(at, "int32")
    fraction = at - ops.cast(before, "float32")
    return [(before, 1 - fraction), (ops.minimum(before + 1, length - 1), fraction)]
