"""Feature extractors: a trunk gives stages, and a neck turns those into the maps that a detector reads."""

import pkgutil

from keras import ops

from detect_tf.modeling.backbones import necks
from detect_tf.modeling.backbones.stack import Stack
from detect_tf.modeling.layers import Tensor
from detect_tf.pipeline_config.settings import TRUNKS

NECKS = {f.__name__: f for f in (necks.single, necks.pyramid, necks.extras)}
IMAGENET_MEAN, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def stages(pixels: Tensor, stack: Stack) -> dict[int, Tensor]:
    """The trunk's output at each stride, for uint8 RGB photos."""
    mean, spread = (IMAGENET_MEAN, IMAGENET_SPREAD) if stack.net.pretrained else ((128.0,) * 3, (64.0,) * 3)
    x = (ops.cast(pixels, "float32") - ops.array(mean, "float32")) / ops.array(spread, "float32")
    return pkgutil.resolve_name(f"{__name__}.{TRUNKS[stack.net.name][0]}")(x, stack)
