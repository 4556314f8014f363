"""The single shot detector (Liu and others, 2016). Axes: B photos, A anchors, K classes."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from detect_tf.modeling import anchors, losses
from detect_tf.modeling.layers import Tensor, activate, convolution, depthwise, normalise
from detect_tf.modeling.matching import BACKGROUND
from detect_tf.modeling.network import Network
from detect_tf.modeling.targets import Batch
from detect_tf.pipeline_config import settings
from riceleaf_tools.util.errors import UserError


class Ssd(Network):
    spec: settings.Ssd
    loss_tags = ("Loss/classification_loss", "Loss/localization_loss")

    def __init__(self, spec: settings.Ssd) -> None:
        super().__init__(spec)
        maps = self.map_inputs()
        self.lay_anchors(maps)
        self.head = keras.Model(maps, _Predictor(spec)(maps), name="head")

    def loss_parts(self, maps: list[Tensor], batch: Batch, training: bool) -> Sequence[Tensor]:
        """The first paper's equation 10: both losses over the number of positive anchors."""
        spec = self.spec
        labels = batch["labels"]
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

        positive = labels > 0
        negative = labels == BACKGROUND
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


class _Predictor:
    """Builds the layers that read the maps. A weight-shared predictor has its own batch norms on each map."""

    def __init__(self, spec: settings.Ssd) -> None:
        self.spec = spec
        self.made: dict[str, layers.Layer] = {}

    def __call__(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Class logits [B, A, K], with a first column for the background under softmax, and offsets [B, A, 4]."""
        spec = self.spec
        kinds = {(len(grid.shapes), x.shape[-1]) for grid, x in zip(spec.anchors, maps, strict=True)}
        if spec.head_shared and len(kinds) > 1:
            raise UserError(
                "a weight-shared predictor needs feature maps of equal depth, with equally many anchor shapes"
            )
        columns = spec.classes + spec.softmax
        logits = []
        offsets = []
        for level, (x, grid) in enumerate(zip(maps, spec.anchors, strict=True)):
            for_classes = self._tower(x, level, "conv")
            for_boxes = for_classes if spec.one_tower else self._tower(x, level, "box_conv")
            logits.append(self._output(for_classes, level, "classes", len(grid.shapes), columns, spec.class_bias))
            offsets.append(self._output(for_boxes, level, "boxes", len(grid.shapes), 4, 0.0))
        return ops.cast(ops.concatenate(logits, 1), "float32"), ops.cast(ops.concatenate(offsets, 1), "float32")

    def _tower(self, x: Tensor, level: int, name: str) -> Tensor:
        spec = self.spec
        for index in range(spec.head_layers):
            x = self._convolve(x, level, f"{name}{index}", spec.head_depth)
            x = activate(normalise(x, spec.head, f"head{level}_{name}{index}"), spec.head)
        return x

    def _output(self, x: Tensor, level: int, name: str, shapes: int, columns: int, bias: float) -> Tensor:
        start = keras.initializers.Constant(bias)
        x = self._convolve(x, level, name, shapes * columns, use_bias=True, bias_initializer=start)
        return layers.Reshape((-1, columns))(x)

    def _convolve(self, x: Tensor, level: int, name: str, depth: int, **options: Any) -> Tensor:
        spec = self.spec
        name = f"head_{name}" if spec.head_shared else f"head{level}_{name}"
        kernel = spec.head_kernel
        if spec.head_depthwise and kernel > 1:
            x = self._once(depthwise(kernel, f"{name}_depthwise"))(x)
            kernel = 1
        return self._once(convolution(depth, kernel, spec.head, name, **options))(x)

    def _once(self, layer: layers.Layer) -> layers.Layer:
        return self.made.setdefault(layer.name, layer)
