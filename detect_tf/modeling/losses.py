"""Losses per anchor, and the choice of the anchors that count. Axes: B photos, A anchors, K classes."""

from keras import ops

from detect_tf.modeling.layers import Tensor
from detect_tf.modeling.matching import BACKGROUND
from riceleaf_tools.vision.boxes import area, overlap


def smooth_l1(error: Tensor, delta: float = 1.0) -> Tensor:
    """Summed over the four offsets: the first paper's equation 11."""
    size = ops.abs(error)
    near = ops.minimum(size, delta)
    return ops.sum(near * near / 2 + delta * (size - near), axis=-1)


def iou_and_giou_loss(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and 1 - generalised IoU (Rezatofighi and others, 2019)."""
    shared = overlap(a, b, ops)
    union = area(a) + area(b) - shared + 1e-6
    sides = ops.maximum(a[..., 2:], b[..., 2:]) - ops.minimum(a[..., :2], b[..., :2])
    return shared / union, 2 - shared / union - union / (sides[..., 0] * sides[..., 1] + 1e-6)


def softmax_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The first paper's equation 12, over the background and K classes."""
    return -ops.sum(ops.one_hot(ops.maximum(labels, 0), logits.shape[-1]) * ops.log_softmax(logits), axis=-1)


def sigmoid_focal(logits: Tensor, targets: Tensor, alpha: float | None = None, gamma: float = 0.0) -> Tensor:
    """Lin and others, 2017. With the defaults it is binary cross-entropy."""
    loss = ops.softplus(logits) - targets * logits
    if gamma:
        error = targets - ops.sigmoid(logits)
        loss *= error * error if gamma == 2 else ops.power(ops.abs(error) + 1e-8, gamma)
    return loss if alpha is None else loss * (alpha * targets + (1 - alpha) * (1 - targets))


def count(mask: Tensor, **options: object) -> Tensor:
    return ops.sum(ops.cast(mask, "float32"), **options)


def total(values: Tensor, mask: Tensor) -> Tensor:
    return ops.sum(ops.where(mask, values, 0.0))


def hardest_negatives(loss: Tensor, labels: Tensor, per_positive: float, at_least: int, most: int) -> Tensor:
    """A [B, A] mask. A photo without boxes counts as having one positive, so that it teaches too."""
    positives = count(labels > 0, axis=1, keepdims=True)
    negative = labels == BACKGROUND
    wanted = ops.maximum(per_positive * ops.maximum(positives, 1.0), float(at_least))
    if most:
        wanted = ops.minimum(wanted, ops.maximum(most - positives, 1.0))
    order = ops.argsort(-ops.where(negative, ops.stop_gradient(loss), -1.0), axis=1)
    return ops.logical_and(negative, ops.cast(ops.argsort(order, axis=1), "float32") < wanted)


def sample(labels: Tensor, noise: Tensor, size: int, positive_fraction: float) -> tuple[Tensor, Tensor]:
    """Positions [B, size] of a balanced random sample, and which of them are real. `noise` is uniform in [0, 1)."""
    size = min(size, labels.shape[1])
    draws = ops.where(labels > 0, noise + 2, -1.0)
    cutoff = ops.top_k(draws, max(round(size * positive_fraction), 1))[0][:, -1:]
    priority = ops.where(labels == BACKGROUND, noise, ops.where(draws >= cutoff, draws, -1.0))
    priority, positions = ops.top_k(priority, size)
    return positions, priority >= 0


def pick(values: Tensor, positions: Tensor) -> Tensor:
    """`values` [B, A, ...] at `positions` [B, S]."""
    starts = ops.arange(ops.shape(values)[0], dtype="int32")[:, None] * values.shape[1]
    return ops.take(ops.reshape(values, (-1, *values.shape[2:])), ops.cast(positions, "int32") + starts, axis=0)
