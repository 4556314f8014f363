"""What the two detectors have in common: their inputs, their targets and how Keras trains them."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from detect_tf import anchors, settings
from detect_tf.backbones import BACKBONES
from detect_tf.layers import Tensor
from tools.errors import UserError

Batch = dict[str, Any]
TOTAL, REGULARIZATION = "Loss/total_loss", "Loss/regularization_loss"


class Network(keras.Model):
    """Called on uint8 photos [B, H, W, 3], it gives boxes [B, N, K or 1, 4] in input pixels and scores [B, N, K]."""

    anchors: np.ndarray
    loss_tags: tuple[str, ...]

    def __init__(self, spec: settings.Detector) -> None:
        super().__init__(name="detector")
        self.spec = spec
        tags = (*self.loss_tags, REGULARIZATION, TOTAL)
        self.trackers = [keras.metrics.Mean(name=tag.replace("/", ".")) for tag in tags]

    def features(self) -> tuple[Tensor, list[Tensor]]:
        """A symbolic input, and the backbone's maps of it."""
        pixels = keras.Input((self.spec.size[1], self.spec.size[0], 3), dtype="uint8")
        x = ops.cast(pixels, "float32") / 64 - 2
        return pixels, BACKBONES[self.spec.backbone.name](x, self.spec.backbone)

    def lay_anchors(self, maps: Sequence[Tensor]) -> np.ndarray:
        if len(maps) != len(self.spec.anchors):
            raise UserError(
                f"the anchor generator has {len(self.spec.anchors)} grids, but there are {len(maps)} feature maps"
            )
        return anchors.lay_out(self.spec.anchors, [x.shape[1:3] for x in maps], self.spec.size)

    def targets(self, xyxy: np.ndarray, ids: np.ndarray, room: int, rng: np.random.Generator) -> Batch:
        """NumPy arrays of fixed shape for one photo, from any number of boxes up to `room`."""
        # One empty box keeps the matcher's axis from being empty on a healthy leaf.
        labels, matched = anchors.match(
            self.anchors, np.pad(xyxy, [(0, 1), (0, 0)]), np.pad(ids, (0, 1)), self.spec.matcher
        )
        return {"labels": labels.astype(np.int32), "matched": np.where(labels[:, None] > 0, matched, self.anchors)}

    def loss_parts(self, batch: Batch) -> Sequence[Tensor]:
        """One weighted loss for each of `loss_tags`."""
        raise NotImplementedError

    def detect(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def call(self, inputs: Any) -> Any:
        return ops.stack(self.loss_parts(inputs)) if isinstance(inputs, dict) else self.detect(inputs)

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Any = None, *args: Any, **options: Any) -> Tensor:
        return ops.sum(y_pred) + sum(self.losses)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Tensor]:
        values = [
            *ops.unstack(y_pred, len(self.loss_tags)),
            penalty := sum(self.losses, 0.0),
            ops.sum(y_pred) + penalty,
        ]
        for tracker, value in zip(self.trackers, values, strict=True):
            tracker.reset_state()
            tracker.update_state(value)
        return {tracker.name: tracker.result() for tracker in self.trackers}

    def step(self, batch: Batch) -> dict[str, float]:
        """Train on one batch, and return its losses by TensorBoard tag."""
        logs = self.train_on_batch(batch, return_dict=True)
        return {name.replace(".", "/"): float(value) for name, value in logs.items() if name != "loss"}
