"""Faster R-CNN (Ren and others, 2015), with both stages trained together.

Axes: B photos, A anchors, R regions, G true boxes with padding, K classes.
"""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from detect_tf import anchors, losses, regions, settings
from detect_tf.layers import Tensor, conv, convolution, dense, weighted
from detect_tf.losses import pick
from detect_tf.network import Batch, Network
from tools.errors import UserError

REGION_MATCHER = settings.Matcher(positive=0.5, negative=0.5, best_anchor_is_positive=False)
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
        pixels, maps = self.features()
        by_stride = {2 ** round(math.log2(spec.size[0] / x.shape[2])): x for x in maps}
        if spec.stride not in by_stride:
            raise UserError(f"first_stage_features_stride is {spec.stride}, but this backbone has {sorted(by_stride)}")
        features = by_stride[spec.stride]
        self.corner = np.array(spec.size * 2, np.float32)
        self.anchors = self.lay_anchors([features])
        if spec.clip_anchors:
            self.anchors = self.anchors.clip(0, self.corner)
        self.candidates = min(max(spec.proposal_candidates, spec.proposals), len(self.anchors))
        self.proposals = min(spec.proposals, self.candidates)
        self.body = keras.Model(pixels, (features, *_region_proposal_network(features, spec)), name="body")
        self.head = _box_classifier(features.shape[-1], spec)
        self.built = True

    def targets(self, xyxy: np.ndarray, ids: np.ndarray, room: int, rng: np.random.Generator) -> Batch:
        spare = room - len(ids)
        return super().targets(xyxy, ids, room, rng) | {
            "boxes": np.pad(xyxy, [(0, spare), (0, 0)]),
            "ids": np.pad(ids, (0, spare)),
            "anchor_luck": rng.random(len(self.anchors), np.float32),
            "region_luck": rng.random(self.proposals + room, np.float32),
        }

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

    def classify(self, features: Tensor, boxes: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """Logits [B, R, K + 1] and offsets [B, R, K, 4]."""
        crops = regions.crop(features, boxes / self.spec.stride, self.spec.crop_size)
        logits, offsets = self.head(crops, training=training)
        count, classes = boxes.shape[1], self.spec.classes
        return ops.reshape(logits, (-1, count, classes + 1)), ops.reshape(offsets, (-1, count, classes, 4))

    def loss_parts(self, batch: Batch) -> Sequence[Tensor]:
        features, objectness, offsets = self.body(batch["pixels"], training=True)
        rpn = self._rpn_losses(objectness, offsets, batch)
        head = self._head_losses(features, *self.propose(objectness, offsets), batch)
        weights = (*self.spec.rpn_weights, *self.spec.head_weights)
        return [weight * loss for weight, loss in zip(weights, (*rpn, *head), strict=True)]

    def _rpn_losses(self, objectness: Tensor, offsets: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The first paper's equation 13, with N_cls = N_reg = the anchors sampled."""
        at, real = losses.sample(batch["labels"], batch["anchor_luck"], *self.spec.rpn_sample)
        positive = ops.logical_and(real, pick(batch["labels"], at) > 0)
        wanted = anchors.encode(
            pick(batch["matched"], at), ops.take(self.anchors, at, axis=0), self.spec.box_scales, ops
        )
        entropy = losses.sigmoid_focal(pick(objectness, at), ops.cast(positive, "float32"))
        return _averages(entropy, losses.smooth_l1(pick(offsets, at) - wanted), real, positive)

    def _head_losses(self, features: Tensor, proposals: Tensor, real: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        # The true boxes join the proposals, so that the second stage has positives from the first step on.
        boxes, real = ops.concatenate([proposals, batch["boxes"]], 1), ops.concatenate([real, batch["ids"] > 0], 1)
        labels, matched = anchors.match(boxes, batch["boxes"], batch["ids"], REGION_MATCHER, ops)
        at, real = losses.sample(ops.where(real, labels, anchors.IGNORED), batch["region_luck"], *self.spec.head_sample)
        boxes, labels, matched = ops.stop_gradient(pick(boxes, at)), pick(labels, at), pick(matched, at)

        logits, offsets = self.classify(features, boxes, training=True)
        own_offsets = ops.sum(offsets * ops.one_hot(ops.maximum(labels - 1, 0), self.spec.classes)[..., None], axis=2)
        box_loss = losses.smooth_l1(own_offsets - anchors.encode(matched, boxes, REGION_SCALES, ops))
        return _averages(losses.softmax_entropy(logits, labels), box_loss, real, ops.logical_and(real, labels > 0))

    def detect(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features, objectness, offsets = self.body(pixels, training=False)
        proposals, real = self.propose(objectness, offsets)
        logits, offsets = self.classify(features, proposals, training=False)
        scores = ops.where(real[..., None], ops.softmax(logits)[..., 1:], 0.0)
        return anchors.decode(offsets, proposals[:, :, None], REGION_SCALES, ops), scores


def _averages(class_loss: Tensor, box_loss: Tensor, real: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    sampled = ops.maximum(losses.count(real), 1.0)
    return losses.total(class_loss, real) / sampled, losses.total(box_loss, positive) / sampled


def _region_proposal_network(features: Tensor, spec: settings.FasterRcnn) -> tuple[Tensor, Tensor]:
    """Objectness logits [B, A] and offsets [B, A, 4]."""
    x, shapes = conv(features, spec.rpn_depth, spec.rpn_kernel, spec.rpn, "rpn"), len(spec.anchors[0].shapes)
    objectness = convolution(shapes, 1, spec.rpn, "rpn_objectness", use_bias=True)(x)
    offsets = convolution(4 * shapes, 1, spec.rpn, "rpn_boxes", use_bias=True)(x)
    return layers.Flatten()(objectness), layers.Reshape((-1, 4))(offsets)


def _box_classifier(depth: int, spec: settings.FasterRcnn) -> keras.Model:
    """RoI pooling, two dense layers, then K + 1 scores and 4K offsets."""
    crops = keras.Input((spec.crop_size, spec.crop_size, depth))
    x = crops if spec.pool == (1, 1) else layers.MaxPooling2D(*spec.pool, name="roi_pool")(crops)
    x = layers.Flatten()(x)
    for name in ("fc6", "fc7"):
        x = dense(x, spec.head_units, spec.head, name)
        x = layers.Dropout(spec.head_dropout)(x) if spec.head_dropout else x
    quiet = weighted(spec.head) | {"kernel_initializer": keras.initializers.RandomNormal(stddev=0.001)}
    outputs = (
        layers.Dense(spec.classes + 1, name="classes", **quiet)(x),
        layers.Dense(4 * spec.classes, name="boxes", **quiet)(x),
    )
    return keras.Model(crops, outputs, name="head")
