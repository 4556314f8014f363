"""The single shot detector (Liu and others, 2016). Axes: B photos, A anchors, K classes."""

import functools
from collections.abc import Sequence

import keras
from keras import layers, ops

from detect_tf.modeling import anchors, losses
from detect_tf.modeling.layers import Tensor, activate, convolution, normalise
from detect_tf.modeling.matching import BACKGROUND
from detect_tf.modeling.network import Batch, Network
from detect_tf.pipeline_config import settings
from riceleaf_tools.util.errors import UserError


class Ssd(Network):
    spec: settings.Ssd
    loss_tags = ("Loss/classification_loss", "Loss/localization_loss")

    def __init__(self, spec: settings.Ssd) -> None:
        super().__init__(spec)
        maps = self.map_inputs()
        self.lay_anchors(maps)
        self.head = keras.Model(maps, _predict(maps, spec), name="head")

    def loss_parts(self, maps: list[Tensor], batch: Batch, training: bool) -> Sequence[Tensor]:
        """The first paper's equation 10: both losses over the number of positive anchors."""
        spec, labels = self.spec, batch["labels"]
        logits, offsets = self.head(maps, training=training)
        boxes = anchors.decode(offsets, self.anchors, spec.box_scales, ops)
        overlaps, box_loss = losses.iou_and_giou_loss(boxes, batch["matched"])
        if spec.softmax:
            class_loss = losses.softmax_entropy(logits, labels)
        else:
            targets = ops.cast(labels[..., None] == ops.arange(1, spec.classes + 1, dtype="int32"), "float32")
            if spec.quality:
                targets *= ops.stop_gradient(overlaps)[..., None]
            class_loss = ops.sum(losses.sigmoid_focal(logits, targets, *spec.focal), axis=-1)
        if spec.smooth_l1_delta is not None:
            wanted = anchors.encode(batch["matched"], self.anchors, spec.box_scales, ops)
            box_loss = losses.smooth_l1(offsets - wanted, spec.smooth_l1_delta)

        positive, negative = labels > 0, labels == BACKGROUND
        if spec.hard_negatives:
            negative = losses.hardest_negatives(class_loss, labels, *spec.hard_negatives)
        matches = ops.maximum(losses.count(positive), 1.0)
        return (
            spec.class_weight * losses.total(class_loss, ops.logical_or(positive, negative)) / matches,
            spec.box_weight * losses.total(box_loss, positive) / matches,
        )

    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, offsets = self.head(maps, training=False)
        scores = ops.softmax(logits)[..., 1:] if self.spec.softmax else ops.sigmoid(logits)
        return anchors.decode(offsets, self.anchors, self.spec.box_scales, ops)[:, :, None], scores


def _predict(maps: Sequence[Tensor], spec: settings.Ssd) -> tuple[Tensor, Tensor]:
    """Class logits [B, A, K], with a first column for the background under softmax, and offsets [B, A, 4]."""
    if spec.head_shared and len({(len(g.shapes), x.shape[-1]) for g, x in zip(spec.anchors, maps, strict=True)}) > 1:
        raise UserError("a weight-shared predictor needs feature maps of equal depth, with equally many anchor shapes")

    @functools.cache
    def layer(name: str, depth: int, bias: float | None = None) -> layers.Conv2D:
        options = {} if bias is None else {"use_bias": True, "bias_initializer": keras.initializers.Constant(bias)}
        return convolution(depth, spec.head_kernel, spec.head, name, **options)

    logits, offsets, columns = [], [], spec.classes + spec.softmax
    for level, (x, grid) in enumerate(zip(maps, spec.anchors, strict=True)):
        owner = "head" if spec.head_shared else f"head{level}"
        for index in range(spec.head_layers):
            x = layer(f"{owner}_conv{index}", spec.head_depth)(x)
            x = activate(normalise(x, spec.head, f"head{level}_conv{index}"), spec.head)
        shapes = len(grid.shapes)
        logits.append(layers.Reshape((-1, columns))(layer(f"{owner}_classes", shapes * columns, spec.class_bias)(x)))
        offsets.append(layers.Reshape((-1, 4))(layer(f"{owner}_boxes", shapes * 4, 0.0)(x)))
    return ops.cast(ops.concatenate(logits, axis=1), "float32"), ops.cast(ops.concatenate(offsets, axis=1), "float32")
