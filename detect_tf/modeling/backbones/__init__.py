"""Feature extractors: a trunk gives stages, and a neck turns those into the maps that a detector reads."""

import pkgutil

from keras import ops

from detect_tf.modeling.backbones import necks
from detect_tf.modeling.backbones.builder import BackboneBuilder
from detect_tf.modeling.layers import Tensor
from detect_tf.pipeline_config.settings import TRUNKS

NECKS = {f.__name__: f for f in (necks.single, necks.pyramid, necks.extras)}
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_SPREAD = (58.395, 57.12, 57.375)


def stages(pixels: Tensor, builder: BackboneBuilder) -> dict[int, Tensor]:
    """The trunk's output at each stride, for uint8 RGB photos."""
    mean, spread = (IMAGENET_MEAN, IMAGENET_SPREAD) if builder.net.pretrained else ((128.0,) * 3, (64.0,) * 3)
    # Whole rows at a time, since onnxruntime is slow along an axis of three.
    _, height, width, _ = pixels.shape
    rows = ops.cast(ops.reshape(pixels, (-1, height, 3 * width)), "float32")
    rows = (rows - ops.array(mean * width, "float32")) / ops.array(spread * width, "float32")
    x = ops.reshape(rows, (-1, height, width, 3))
    return pkgutil.resolve_name(f"{__name__}.{TRUNKS[builder.net.name][0]}")(x, builder)
