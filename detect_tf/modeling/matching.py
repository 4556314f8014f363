"""Which true box each anchor or proposal learns from. Axes: A anchors or proposals, G true boxes."""

from typing import Any

import numpy as np

from detect_tf.modeling.anchors import centre_and_size
from detect_tf.pipeline_config.settings import IouMatcher, Matcher, NearestMatcher
from riceleaf_tools.vision.boxes import iou

BACKGROUND = 0  # Class ids start at 1.
IGNORED = -1
Groups = list[np.ndarray]  # As `anchors.groups` gives them.


def by_iou(anchors: Any, boxes: Any, ids: Any, matcher: IouMatcher, xp: Any = np) -> tuple[Any, Any]:
    """Each anchor's class id [..., A] and true box [..., A, 4]. Padding boxes have no area, so they match nothing.

    With `keras.ops` as `xp`, this runs inside a network.
    """
    overlaps = iou(boxes, anchors, xp)  # [..., G, A]
    if matcher.best_anchor_is_positive:
        is_best = xp.arange(overlaps.shape[-1]) == xp.argmax(overlaps, axis=-1)[..., None]
        overlaps = xp.where(xp.logical_and(is_best, overlaps > 0), overlaps + 1, overlaps)
    best = xp.max(overlaps, axis=-2)
    index = xp.argmax(overlaps, axis=-2)
    unmatched = xp.where(best < matcher.negative, BACKGROUND, IGNORED)
    labels = xp.where(best >= matcher.positive, xp.take_along_axis(ids, index, axis=-1), unmatched)
    return labels, xp.take_along_axis(boxes, index[..., None], axis=-2)


def nearest(anchors: np.ndarray, groups: Groups, boxes: np.ndarray, matcher: NearestMatcher) -> np.ndarray:
    """Each anchor's box [A], or -1. Of each anchor shape near its own size, a box takes those nearest to its centre.

    Unlike IoU, this never leaves a tiny box out. And since several maps learn each box, they agree on its size, where
    maps with a size range each would draw nested boxes round one lesion. Boxes choose in turns, so one in a crowd
    gets its first anchor before any other gets a second.
    """
    centres, sizes = centre_and_size(anchors)
    middles, sides = centre_and_size(boxes)
    misfits = np.abs(np.log(sides[:, None] / sizes[[own[0] for own in groups]])).mean(-1)  # [G, shapes]
    suits = (misfits <= np.log(matcher.size_range)) | (misfits == misfits.min(1, keepdims=True))
    wishes = [np.zeros((3, 0))]
    for kind, own in enumerate(groups):
        takers = np.flatnonzero(suits[:, kind])
        count = min(matcher.anchors_per_shape, len(own))
        away = (centres[own, 0] - middles[takers, :1]) ** 2 + (centres[own, 1] - middles[takers, 1:]) ** 2
        best = np.argpartition(away, count - 1, axis=1)[:, :count]
        best = own[np.take_along_axis(best, np.take_along_axis(away, best, 1).argsort(1), 1)]
        inside = (2 * np.abs(centres[best] - middles[takers, None]) < sides[takers, None]).all(-1)
        rows, turns = np.nonzero(inside | (np.arange(count) == 0))
        wishes.append(np.stack([best[rows, turns], takers[rows], turns + misfits[takers[rows], kind] / 10]))
    wanted, box, turn = np.concatenate(wishes, 1)
    order = np.argsort(turn, kind="stable")
    owners = np.full(len(anchors), -1)
    taken, first = np.unique(wanted[order].astype(int), return_index=True)
    owners[taken] = box[order][first]
    return owners


def assign(
    anchors: np.ndarray, groups: Groups, boxes: np.ndarray, ids: np.ndarray, matcher: Matcher
) -> tuple[np.ndarray, np.ndarray]:
    """For one photo, each anchor's class id [A] and the box [A, 4] that it should become."""
    # A last, empty box stands for the background, and keeps the axis from being empty on a healthy leaf.
    padded = np.pad(boxes, [(0, 1), (0, 0)])
    ids = np.pad(ids, (0, 1))
    if isinstance(matcher, NearestMatcher):
        owners = nearest(anchors, groups, boxes, matcher)
        labels = ids[owners]
        matched = padded[owners]
    else:
        labels, matched = by_iou(anchors, padded, ids, matcher)
    return labels.astype(np.int32), np.where(labels[:, None] > 0, matched, anchors)


def unmatched(anchors: np.ndarray, groups: Groups, boxes: np.ndarray, matcher: Matcher) -> int:
    """How many of one photo's boxes no anchor matches by the matcher's own measure."""
    if isinstance(matcher, NearestMatcher):
        return len(np.setdiff1d(np.arange(len(boxes)), nearest(anchors, groups, boxes, matcher)))
    return int((iou(boxes, anchors).max(1) < matcher.positive).sum())
