"""Typed settings: all that the models and the trainer know of a `pipeline.config`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf.augment import Step


@dataclass(frozen=True)
class Style:
    """How a group of layers is built: the API's `Hyperparams`."""

    l2: float = 0.0
    initializer: str | dict[str, Any] = "he_normal"  # As `keras.initializers.get` takes it.
    activation: str | None = "relu"
    batch_norm: dict[str, Any] | None = None  # Arguments of `BatchNormalization`.


@dataclass(frozen=True)
class Backbone:
    name: str
    style: Style
    width: float = 1.0
    min_depth: int = 8
    pyramid_depth: int = 64

    def depth(self, channels: int) -> int:
        return max(round(channels * self.width), self.min_depth)


@dataclass(frozen=True)
class AnchorGrid:
    """The anchors of one feature map. Without a stride, they sit at the centres of its cells."""

    shapes: tuple[tuple[float, float], ...]  # Width and height in pixels.
    stride: tuple[float, float] | None = None  # x and y
    offset: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Matcher:
    """IoU from `positive` up is an object, below `negative` is background, and between them is ignored."""

    positive: float
    negative: float
    best_anchor_is_positive: bool


@dataclass(frozen=True)
class Selection:
    """Which of a network's many boxes become detections."""

    min_score: float
    nms_iou: float
    max_per_class: int
    max_total: int


@dataclass(frozen=True, kw_only=True)
class Detector:
    classes: int
    size: tuple[int, int]  # Input width and height.
    backbone: Backbone
    anchors: tuple[AnchorGrid, ...]
    matcher: Matcher
    box_scales: tuple[float, float, float, float]  # x, y, width, height
    selection: Selection


@dataclass(frozen=True, kw_only=True)
class Ssd(Detector):
    head: Style
    head_layers: int
    head_depth: int
    head_kernel: int
    head_shared: bool
    class_bias: float
    softmax: bool  # Otherwise a sigmoid per class.
    focal: tuple[float | None, float]  # α and γ; (None, 0) is plain cross-entropy.
    hard_negatives: tuple[float, int, int] | None  # Per positive, at least, and most examples in a photo.
    smooth_l1_delta: float | None  # None for the GIoU loss.
    class_weight: float
    box_weight: float


@dataclass(frozen=True, kw_only=True)
class FasterRcnn(Detector):
    stride: int
    clip_anchors: bool
    rpn: Style
    rpn_depth: int
    rpn_kernel: int
    rpn_sample: tuple[int, float]  # Anchors in the loss, and the most that may be positive as a share.
    rpn_weights: tuple[float, float]  # Objectness and localisation.
    proposal_nms_iou: float
    proposal_candidates: int
    proposals: int
    crop_size: int
    pool: tuple[int, int]  # Kernel and stride.
    head: Style
    head_units: int
    head_dropout: float
    head_sample: tuple[int, float]
    head_weights: tuple[float, float]  # Classification and localisation.


@dataclass(frozen=True)
class Stage:
    """An optimiser that takes over once `start` of the schedule is done."""

    start: float
    optimizer: str  # A class in `keras.optimizers`.
    options: dict[str, Any]
    learning_rate: Callable[[float], float]  # Of the step.


@dataclass(frozen=True)
class Inputs:
    label_map: Path
    records: tuple[Path, ...]  # May hold wildcards.
    weights: tuple[float, ...] = ()  # How often each is drawn from; none means in proportion to size.


@dataclass(frozen=True)
class Training:
    batch_size: int
    steps: int  # 0 when `epochs` gives the length.
    epochs: int
    stages: tuple[Stage, ...]
    augmentations: list[Step] = field(default_factory=list)

    def length(self, examples: int) -> int:
        return self.steps or int(np.ceil(self.epochs * examples / self.batch_size))


@dataclass(frozen=True)
class Pipeline:
    text: str  # The config itself, which checkpoints carry.
    source: str  # Where it came from, for messages.
    model: Detector
    training: Training
    train_inputs: Inputs
    eval_inputs: Inputs | None
