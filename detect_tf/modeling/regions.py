"""Non-maximum suppression and region pooling in `keras.ops`, with static shapes.

Axes: B photos, N boxes, R regions, S samples along a region's side, H, W and C of a feature map.
"""

import numpy as np
from keras import ops

from detect_tf.modeling.layers import Tensor, interpolation
from riceleaf_tools.vision.boxes import iou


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


def _sampler(low: Tensor, high: Tensor, samples: int, length: int) -> Tensor:
    """[B, R, S, length]: linear interpolation at the centres of S equal steps from `low` to `high`, in cells."""
    steps = (np.arange(samples, dtype=np.float32) + 0.5) / samples
    return interpolation(low[..., None] + (high - low)[..., None] * steps - 0.5, length, ops)


def crop(features: Tensor, boxes: Tensor, samples: int) -> Tensor:
    """Bilinear crops [B × R, S, S, C] of `boxes` [B, R, 4], given in cells, as two matrix products."""
    (_, height, width, depth), regions = features.shape, boxes.shape[1]
    down = ops.cast(_sampler(boxes[..., 1], boxes[..., 3], samples, height), features.dtype)
    across = ops.cast(_sampler(boxes[..., 0], boxes[..., 2], samples, width), features.dtype)
    down = ops.reshape(down, (-1, regions * samples, height))
    rows = ops.matmul(down, ops.reshape(features, (-1, height, width * depth)))
    rows = ops.reshape(rows, (-1, regions, samples, width, depth))
    return ops.reshape(ops.matmul(across[:, :, None], rows), (-1, samples, samples, depth))
