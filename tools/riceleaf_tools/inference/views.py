"""From a photo to the network's inputs, and from its outputs to detections.

Written once for any `ArrayOps`: NumPy's serves Keras, ONNX and LiteRT models, and TensorFlow's puts it in a SavedModel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from riceleaf_tools.inference.settings import Frame, Selection
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import FLIP, MIRROR, TRANSPOSE, area, iou, orient, oriented

VIEWS = (0, MIRROR | FLIP, MIRROR, FLIP, TRANSPOSE, TRANSPOSE | MIRROR | FLIP, TRANSPOSE | MIRROR, TRANSPOSE | FLIP)
SCORE_FLOOR = 0.001
NMS_CANDIDATES = 5  # For each detection that a photo may have.
Array = Any


class ArrayOps(NamedTuple):
    xp: Any  # NumPy or `keras.ops`.
    resize: Callable[[Array, Array], Array]  # To a width and a height: by area to shrink, else linear.
    pad: Callable[[Array, tuple[int, int]], Array]  # With grey, at the right and the bottom.
    best: Callable[[Array, int], Array]  # The positions of that many highest values.
    nms: Callable[[Array, Array, float], Array]  # The positions of the boxes that survive, best first.


def _nms(xyxy: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    xywh = np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], 1)
    return np.array(cv2.dnn.NMSBoxes(xywh.tolist(), scores.tolist(), 0, threshold), np.int64)


NUMPY = ArrayOps(
    np,
    lambda pixels, size: images.resize(np.ascontiguousarray(pixels), *map(int, size)),
    images.padded,
    lambda values, count: np.sort(np.argpartition(-values, count - 1)[:count]),
    _nms,
)


def inputs(pixels: Array, size: Array, frame: Frame, count: int, array_ops: ArrayOps = NUMPY) -> list[Array]:
    """The first `count` views of a photo whose width and height are the two floats in `size`."""
    xp = array_ops.xp
    small = array_ops.resize(pixels, frame.filled(size, xp))  # Once, so that each view turns few pixels.
    made = []
    for view in VIEWS[:count]:
        turned = orient(small, view, xp)
        if view & TRANSPOSE:
            turned = array_ops.resize(turned, frame.filled(size[::-1], xp))
        made.append(array_ops.pad(turned, frame.size))
    return made


def upright(xyxy: Array, view: int, frame: Frame, size: Array, xp: Any = np) -> Array:
    """Boxes found in a view, as they lie in the part of the upright view that the photo fills."""
    filled = xp.tile(frame.filled(size, xp), [2])
    if view & TRANSPOSE:
        xyxy = xp.take(xyxy, [1, 0, 3, 2], axis=-1) * (filled / xp.tile(frame.filled(size[::-1], xp)[::-1], [2]))
    return oriented(xp.minimum(xp.maximum(xyxy, 0.0), filled), view & ~TRANSPOSE, filled[0], filled[1], xp)


def select(
    xyxy: Array, scores: Array, rules: Selection, min_score: float = 0.0, array_ops: ArrayOps = NUMPY
) -> tuple[Array, Array, Array]:
    """NMS within each class, on boxes [N, K or 1, 4] and scores [N, K]. Returns boxes, classes and scores, best first.

    `min_score` saves work, and does not change the boxes above it.
    """
    xp = array_ops.xp
    count, classes = scores.shape
    kinds = xyxy.shape[1]
    scores = xp.reshape(scores, [-1])
    best = array_ops.best(scores, min(NMS_CANDIDATES * rules.max_total * rules.views, count * classes))
    corners = xp.take(xp.reshape(xyxy, [-1, 4]), best // classes * kinds + best % kinds, axis=0)
    columns = best % classes
    scores = xp.take(scores, best)
    usable = (scores > max(rules.min_score, SCORE_FLOOR)) & (area(corners) > 0)
    corners = corners[usable]
    columns = columns[usable]
    scores = scores[usable]
    own = columns[:, None] == xp.arange(classes)
    # Each class moves to a place of its own, so that one pass serves all.
    apart = corners + xp.take((xp.max(xyxy) + 1) * np.arange(classes, dtype=np.float32), columns)[:, None]

    strong = xp.nonzero(scores >= min_score)[0]
    kept = xp.take(strong, array_ops.nms(xp.take(apart, strong, axis=0), xp.take(scores, strong), rules.nms_iou))
    ones = xp.where(xp.take(own, kept, axis=0), 1, 0)
    kept = kept[xp.sum(xp.cumsum(ones, axis=0) * ones, axis=1) <= rules.max_per_class][: rules.max_total]
    chosen = xp.take(corners, kept, axis=0)
    if rules.vote_iou:
        agree = iou(xp.take(apart, kept, axis=0), apart, xp) >= rules.vote_iou - 1e-6
        votes = xp.where(agree, scores**2, 0.0)
        chosen = votes @ corners / xp.sum(votes, axis=1, keepdims=True)
    return chosen, xp.take(columns, kept), xp.take(scores, kept)


def detections(
    xyxy: Array,
    scores: Array,
    size: Array,
    frame: Frame,
    rules: Selection,
    min_score: float = 0.0,
    array_ops: ArrayOps = NUMPY,
) -> tuple[Array, Array, Array]:
    """As `select`, from the network's outputs for each view. Corners are normalized, from 0 to 1."""
    xp = array_ops.xp
    boxes = [upright(xyxy[index], view, frame, size, xp) for index, view in enumerate(VIEWS[: rules.views])]
    corners, *rest = select(
        xp.concatenate(boxes), xp.reshape(scores, [-1, scores.shape[-1]]), rules, min_score, array_ops
    )
    return corners / xp.tile(frame.filled(size, xp), [2]), *rest
