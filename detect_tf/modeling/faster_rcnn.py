"""Faster R-CNN (Ren and others, 2015), with its stages trained together or in turns.

Axes: B photos, A anchors, R regions, G true boxes with padding, K classes.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from detect_tf.modeling import anchors, losses, matching, regions
from detect_tf.modeling.backbones import resnet
from detect_tf.modeling.backbones.builder import BackboneBuilder
from detect_tf.modeling.layers import Tensor, activate, convolution, dense, normalise, weighted
from detect_tf.modeling.losses import pick
from detect_tf.modeling.network import Network
from detect_tf.modeling.targets import Batch
from detect_tf.pipeline_config import settings

REGION_MATCHER = settings.IouMatcher(positive=0.5, negative=0.5, best_anchor_is_positive=False)
REGION_SCALES = (10.0, 10.0, 5.0, 5.0)


class FasterRcnn(Network):
    spec: settings.FasterRcnn
    loss_tags = (
        "Loss/RPNLoss/objectness_loss",
        "Loss/RPNLoss/localization_loss",
        "Loss/BoxClassifierLoss/classification_loss",
        "Loss/BoxClassifierLoss/localization_loss",
    )

    def __init__(self, spec: settings.FasterRcnn) -> None:
        super().__init__(spec)
        maps = self.map_inputs()
        self.corner = np.array(spec.size * 2, np.float32)
        self.lay_anchors(maps)
        if spec.clip_anchors:
            self.anchors = self.anchors.clip(0, self.corner)
        self.candidates = min(max(spec.proposal_candidates, spec.proposals), len(self.anchors))
        self.proposals = min(spec.proposals, self.candidates)
        self.rpn = keras.Model(maps, _region_proposal_network(maps, spec), name="rpn_stage")
        self.head = _box_classifier(maps[0], spec, self.builder)
        self.teaches = ("rpn", "head")  # The stages whose losses count.

    def propose(self, objectness: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Regions [B, R, 4], and which of them are real rather than padding."""
        _, best = ops.top_k(ops.stop_gradient(objectness), self.candidates)
        chosen = ops.take(self.anchors, best, axis=0)
        boxes = anchors.decode(pick(ops.stop_gradient(offsets), best), chosen, self.spec.box_scales, ops)
        boxes = ops.minimum(ops.maximum(boxes, 0.0), self.corner)
        has_area = ops.cast(ops.min(boxes[..., 2:] - boxes[..., :2], axis=-1) >= 1, "float32")
        alive = regions.survivors(boxes, self.spec.proposal_nms_iou) * has_area
        rank, kept = ops.top_k(alive * np.arange(self.candidates, 0, -1, dtype=np.float32), self.proposals)
        return pick(boxes, kept), rank > 0

    def classify(self, maps: list[Tensor], boxes: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """Logits [B, R, K + 1] and offsets [B, R, K or 1, 4]."""
        spec = self.spec
        if len(maps) == 1:
            crops = regions.crop(maps[0], boxes / spec.backbone.strides[0], spec.crop_size)
        else:
            crops = regions.crop_pyramid(maps, spec.backbone.strides, boxes, spec.crop_size)
        logits, offsets = self.head(crops, training=training)
        count = boxes.shape[1]
        logits = ops.reshape(logits, (-1, count, spec.classes + 1))
        return logits, ops.reshape(offsets, (-1, count, offsets.shape[-1] // 4, 4))

    def loss_parts(self, maps: list[Tensor], batch: Batch, training: bool) -> Sequence[Tensor]:
        """The batch may bring its own "proposals" and "proposed", as `propose` gives them."""
        rpn = head = (0.0, 0.0)
        objectness, offsets = self.rpn(maps, training=training)
        if "rpn" in self.teaches:
            rpn = self._rpn_losses(objectness, offsets, batch)
        if "head" in self.teaches:
            if "proposals" in batch:
                proposals = batch["proposals"]
                real = batch["proposed"]
            else:
                proposals, real = self.propose(objectness, offsets)
            head = self._head_losses(maps, proposals, real, batch, training)
        weights = (*self.spec.rpn_weights, *self.spec.head_weights)
        return [weight * loss for weight, loss in zip(weights, (*rpn, *head), strict=True)]

    def _rpn_losses(self, objectness: Tensor, offsets: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The first paper's equation 13, with N_cls = N_reg = the anchors sampled."""
        at, real = losses.sample(batch["labels"], batch["anchor_noise"], *self.spec.rpn_sample)
        positive = ops.logical_and(real, pick(batch["labels"], at) > 0)
        wanted = anchors.encode(
            pick(batch["matched"], at), ops.take(self.anchors, at, axis=0), self.spec.box_scales, ops
        )
        entropy = losses.sigmoid_focal(pick(objectness, at), ops.cast(positive, "float32"))
        return _averages(entropy, losses.smooth_l1(pick(offsets, at) - wanted), real, positive)

    def _head_losses(
        self, maps: list[Tensor], proposals: Tensor, real: Tensor, batch: Batch, training: bool
    ) -> tuple[Tensor, Tensor]:
        # The true boxes join the proposals, so that the second stage has positives from the first step on.
        boxes = ops.concatenate([proposals, batch["boxes"]], 1)
        real = ops.concatenate([real, batch["ids"] > 0], 1)
        labels, matched = matching.by_iou(boxes, batch["boxes"], batch["ids"], REGION_MATCHER, ops)
        at, real = losses.sample(
            ops.where(real, labels, matching.IGNORED), batch["region_noise"], *self.spec.head_sample
        )
        boxes = ops.stop_gradient(pick(boxes, at))
        labels = pick(labels, at)
        matched = pick(matched, at)

        logits, offsets = self.classify(maps, boxes, training=training)
        is_own = ops.one_hot(ops.maximum(labels - 1, 0), self.spec.classes)[..., None]
        own_offsets = ops.sum(offsets * is_own, axis=2)
        box_loss = losses.smooth_l1(own_offsets - anchors.encode(matched, boxes, REGION_SCALES, ops))
        return _averages(losses.softmax_entropy(logits, labels), box_loss, real, ops.logical_and(real, labels > 0))

    def read(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        proposals, real = self.propose(*self.rpn(maps, training=False))
        logits, offsets = self.classify(maps, proposals, training=False)
        scores = ops.where(real[..., None], ops.softmax(logits)[..., 1:], 0.0)
        return anchors.decode(offsets, proposals[:, :, None], REGION_SCALES, ops), scores


def _averages(class_loss: Tensor, box_loss: Tensor, real: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    sampled = ops.maximum(losses.count(real), 1.0)
    return losses.total(class_loss, real) / sampled, losses.total(box_loss, positive) / sampled


def _region_proposal_network(maps: Sequence[Tensor], spec: settings.FasterRcnn) -> tuple[Tensor, Tensor]:
    """Objectness logits [B, A] and offsets [B, A, 4]. The maps share the hidden layer, and have their own outputs."""
    hidden = convolution(spec.rpn_depth, spec.rpn_kernel, spec.rpn, "rpn")
    objectness = []
    offsets = []
    for level, (features, grid) in enumerate(zip(maps, spec.anchors, strict=True)):
        name = f"rpn{level}" if level else "rpn"
        x = activate(normalise(hidden(features), spec.rpn, name), spec.rpn)
        logits = convolution(len(grid.shapes), 1, spec.rpn, f"{name}_objectness", use_bias=True)(x)
        shifts = convolution(4 * len(grid.shapes), 1, spec.rpn, f"{name}_boxes", use_bias=True)(x)
        objectness.append(layers.Flatten(dtype="float32")(logits))
        offsets.append(layers.Reshape((-1, 4), dtype="float32")(shifts))
    return ops.concatenate(objectness, 1), ops.concatenate(offsets, 1)


def _box_classifier(features: Tensor, spec: settings.FasterRcnn, builder: BackboneBuilder) -> keras.Model:
    """RoI pooling, two dense layers or else a ResNet's unused last stage, then K + 1 scores and 4K offsets."""
    crops = keras.Input((spec.crop_size, spec.crop_size, features.shape[-1]), dtype=features.dtype)
    x = crops if spec.pool == (1, 1) else layers.MaxPooling2D(*spec.pool, name="roi_pool")(crops)

    def dropout(x: Tensor) -> Tensor:
        return layers.Dropout(spec.head_dropout)(x) if spec.head_dropout else x

    if spec.backbone.name in resnet.BLOCKS and (spec.backbone.neck, spec.backbone.strides) == ("single", (16,)):
        x = dropout(layers.GlobalAveragePooling2D()(resnet.stage(x, builder, 4)))
    else:
        x = layers.Flatten()(x)
        for name in ("fc6", "fc7"):
            x = dropout(dense(x, spec.head_units, spec.head, name))
    quiet = weighted(spec.head) | {"kernel_initializer": keras.initializers.RandomNormal(stddev=0.001)}
    outputs = (
        layers.Dense(spec.classes + 1, name="classes", dtype="float32", **quiet)(x),
        layers.Dense(4 if spec.one_box else 4 * spec.classes, name="boxes", dtype="float32", **quiet)(x),
    )
    return keras.Model(crops, outputs, name="head")
