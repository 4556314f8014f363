"""What the two detectors have in common: the backbone, the targets, and the judgement of the photo as a whole."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from detect_tf.modeling import anchors, backbones, losses
from detect_tf.modeling.backbones.builder import BackboneBuilder
from detect_tf.modeling.layers import Tensor
from detect_tf.modeling.targets import Batch, TargetAssigner
from detect_tf.pipeline_config import settings
from riceleaf_tools.util.errors import UserError

TOTAL = "Loss/total_loss"
REGULARIZATION = "Loss/regularization_loss"
PHOTO = "Loss/photo_class_loss"


def layer_of(weight: str) -> str:
    """The layer of one of `named_weights`. A batch norm counts with its convolution."""
    return weight.partition("/")[0].removesuffix("_bn")


class Network(keras.Model):
    """Called on uint8 photos [B, H, W, 3], it gives boxes [B, N, K or 1, 4] in input pixels and scores [B, N, K].

    Called on a batch, it gives one loss for each of `tags`.
    """

    loss_tags: tuple[str, ...]
    proposals = 0  # Regions that a second stage looks at.

    def __init__(self, spec: settings.Detector) -> None:
        super().__init__(name="detector", dtype="float32")
        self.spec = spec
        self.builder = BackboneBuilder(spec.backbone)
        pixels = keras.Input((spec.size[1], spec.size[0], 3), dtype="uint8")
        stages = backbones.stages(pixels, self.builder)
        maps = backbones.NECKS[spec.backbone.neck](stages, spec.backbone)
        outputs = {"maps": maps} | ({"photo": _photo_logits(stages, maps, spec.classes)} if spec.photo_weight else {})
        self.backbone = keras.Model(pixels, outputs, name="backbone")
        self.built = True

    @property
    def tags(self) -> tuple[str, ...]:
        return (*self.loss_tags, *([PHOTO] if self.spec.photo_weight else []), REGULARIZATION)

    def map_inputs(self) -> list[Tensor]:
        return [keras.Input(x.shape[1:], dtype=x.dtype) for x in self.backbone.output["maps"]]

    def named_weights(self) -> dict[str, Any]:
        return {f"{layer.name}/{w.name}": w for part in self.layers for layer in part.layers for w in layer.weights}

    def lay_anchors(self, maps: Sequence[Tensor]) -> None:
        if len(maps) != len(self.spec.anchors):
            raise UserError(
                f"the anchor generator has {len(self.spec.anchors)} grids, but there are {len(maps)} feature maps"
            )
        cells = [x.shape[1:3] for x in maps]
        self.anchors = anchors.lay_out(self.spec.anchors, cells, self.spec.size)
        self.groups = anchors.groups(self.spec.anchors, cells)

    @property
    def targets(self) -> TargetAssigner:
        groups = list(self.groups)  # Keras has put a list of its own kind there, which cannot be pickled.
        return TargetAssigner(self.anchors, groups, self.spec.matcher, self.spec.classes, self.proposals)

    def loss_parts(self, maps: list[Tensor], batch: Batch, training: bool) -> Sequence[Tensor]:
        """One weighted loss for each of `loss_tags`."""
        raise NotImplementedError

    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes and scores from the backbone's maps."""
        raise NotImplementedError

    def call(self, inputs: Any) -> Any:
        if not isinstance(inputs, dict):
            return self.scored(self.backbone(inputs, training=False))
        return self.losses_on(inputs, training=True)

    def scored(self, seen: dict[str, Any]) -> tuple[Any, Any]:
        """From the backbone's outputs, the boxes, and their scores times the belief in their class."""
        boxes, scores = self.read(seen["maps"])
        if self.spec.photo_weight:
            belief = ops.sigmoid(seen["photo"])
            scores *= ops.power(belief, self.spec.photo_power)[:, None]
        return boxes, scores

    def losses_on(self, batch: Batch, training: bool) -> Tensor:
        seen = self.backbone(batch["pixels"], training=training)
        parts = list(self.loss_parts(seen["maps"], batch, training))
        if self.spec.photo_weight:
            entropy = losses.sigmoid_focal(seen["photo"], batch["present"])
            parts.append(self.spec.photo_weight * ops.mean(ops.sum(entropy, axis=-1)))
        return ops.stack([*parts, sum(self.losses, ops.zeros((), "float32"))])


def _photo_logits(stages: dict[int, Tensor], maps: list[Tensor], classes: int) -> Tensor:
    """Whether each class is anywhere in the photo [B, K], from the strongest features and the average ones."""
    pooled = [layers.GlobalMaxPooling2D()(x) for x in maps] + [layers.GlobalAveragePooling2D()(maps[-1])]
    pooled.append(layers.GlobalAveragePooling2D()(stages[max(stages)]))
    x = layers.Concatenate()(pooled)
    return layers.Dense(classes, kernel_initializer="zeros", dtype="float32", name="photo_classes")(x)
