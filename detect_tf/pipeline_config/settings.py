"""Typed settings: all that the models and the trainer know of a `pipeline.config`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf.augment.steps import Step
from riceleaf_tools.inference.settings import Frame, Selection

# By name: the function in `backbones` that builds it, and its ImageNet weights if it has any.
TRUNKS = {
    "zf": ("plain:zf", ""),
    "light": ("plain:light", ""),
    "vgg16": ("plain:vgg16", "timm/vgg16.tv_in1k"),
    **{f"resnet{depth}": ("resnet:resnet", f"timm/resnet{depth}.a1_in1k") for depth in (18, 34, 50, 101)},
    "mobilenet_v2": ("mobilenet:mobilenet_v2", "timm/mobilenetv2_100.ra_in1k"),
    "mobilenet_v3": ("mobilenet:mobilenet_v3", "timm/mobilenetv3_large_100.ra_in1k"),
}
TIMM_TRUNKS = {name: weights for name, (_, weights) in TRUNKS.items() if weights}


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
    neck: str = "single"  # A function in `backbones.necks`.
    strides: tuple[int, ...] = (16,)  # Of the maps wanted, where the neck offers a choice.
    pyramid_depth: int = 64
    separable_neck: bool = False  # The layers past the trunk are depthwise, then pointwise.
    pretrained: str = ""  # A model on Hugging Face, or a file.
    norm_trains: bool = True
    frozen_stride: int = 0  # Stages up to this stride do not train.
    last_stride: int = 32  # Later stages are left out.

    def depth(self, channels: int) -> int:
        return max(round(channels * self.width), self.min_depth)


@dataclass(frozen=True)
class AnchorGrid:
    """The anchors of one feature map. Without a stride, they sit at the centres of its cells."""

    shapes: tuple[tuple[float, float], ...]  # Width and height in pixels.
    stride: tuple[float, float] | None = None  # x and y
    offset: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class IouMatcher:
    """IoU from `positive` up is an object, below `negative` is background, and between them is ignored."""

    positive: float
    negative: float
    best_anchor_is_positive: bool


@dataclass(frozen=True)
class NearestMatcher:
    anchors_per_shape: int
    size_range: float  # A shape suits boxes up to this many times larger or smaller.


Matcher = IouMatcher | NearestMatcher


@dataclass(frozen=True, kw_only=True)
class Detector:
    classes: int
    frame: Frame
    backbone: Backbone
    anchors: tuple[AnchorGrid, ...]
    matcher: Matcher
    box_scales: tuple[float, float, float, float]  # x, y, width, height
    selection: Selection
    photo_weight: float  # Of the loss on which classes the photo holds. 0 leaves that output out.
    photo_power: float  # Scores are multiplied by the belief in their class, to this power.

    @property
    def size(self) -> tuple[int, int]:
        return self.frame.size


@dataclass(frozen=True, kw_only=True)
class Ssd(Detector):
    head: Style
    head_layers: int
    head_depth: int
    head_kernel: int
    head_shared: bool  # The same weights read every map.
    one_tower: bool  # The same layers come before the classes and the boxes.
    head_depthwise: bool
    class_bias: float
    softmax: bool  # Otherwise a sigmoid per class.
    focal: tuple[float | None, float]  # α and γ; (None, 0) is plain cross-entropy.
    quality: bool  # A positive's target is its box's IoU, not 1.
    hard_negatives: tuple[float, int, int] | None  # Per positive, at least, and most examples in a photo.
    smooth_l1_delta: float | None  # None for the GIoU loss.
    class_weight: float
    box_weight: float


@dataclass(frozen=True, kw_only=True)
class FasterRcnn(Detector):
    clip_anchors: bool
    rpn: Style
    rpn_depth: int
    rpn_kernel: int
    rpn_sample: tuple[int, float]  # Anchors in the loss, and the most that may be positive as a fraction.
    rpn_weights: tuple[float, float]  # Objectness and localisation.
    proposal_nms_iou: float
    proposal_candidates: int
    proposals: int
    crop_size: int
    pool: tuple[int, int]  # Kernel and stride.
    head: Style
    head_units: int
    one_box: bool  # A region has one box for all classes.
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
    may_crop: bool = False  # Large photos with tiny boxes are seen in parts.


@dataclass(frozen=True)
class Training:
    batch_size: int
    steps: int  # 0 when `epochs` gives the length.
    epochs: int
    stages: tuple[Stage, ...]
    augmentations: list[Step] = field(default_factory=list)
    backbone_rate: float = 1.0  # Pretrained layers learn at this fraction of the rate.
    average_decay: float = 0.0  # 0 for no weight averaging.
    alternating: bool = False
    mixed_precision: bool = True
    fine_tune: Path | None = None
    first_input_only_from: float = 1.0  # A fraction of the schedule.

    def length(self, examples: int) -> int:
        return self.steps or int(np.ceil(self.epochs * examples / self.batch_size))


VALIDATIONS = 10  # Spread evenly over the schedule.


def comparable_validations(steps: int) -> int:
    """How many a training has that may skip none."""
    return min(max(steps // 100, 2), VALIDATIONS)


@dataclass(frozen=True)
class Pipeline:
    text: str  # The config itself, which checkpoints carry.
    source: str  # Where it came from, for messages.
    message: Any = field(compare=False, repr=False)  # The text, parsed. Copy it to change it.
    model: Detector
    training: Training
    train_inputs: Inputs
    eval_inputs: Inputs | None
