"""Feature extractors: a trunk gives stages, and a neck turns those into the maps that a detector reads."""

from keras import ops

from detect_tf.backbones import mobilenet, necks, plain, resnet
from detect_tf.backbones.stack import Stack
from detect_tf.layers import Tensor

TRUNKS = {f.__name__: f for f in (plain.zf, plain.vgg16, plain.light, mobilenet.mobilenet_v2, mobilenet.mobilenet_v3)}
TRUNKS |= dict.fromkeys(resnet.BLOCKS, resnet.resnet)
NECKS = {f.__name__: f for f in (necks.single, necks.pyramid, necks.extras)}
IMAGENET_MEAN, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def stages(pixels: Tensor, stack: Stack) -> dict[int, Tensor]:
    """The trunk's output at each stride, for uint8 RGB photos."""
    mean, spread = (IMAGENET_MEAN, IMAGENET_SPREAD) if stack.net.pretrained else ((128.0,) * 3, (64.0,) * 3)
    x = (ops.cast(pixels, "float32") - ops.array(mean, "float32")) / ops.array(spread, "float32")
    return TRUNKS[stack.net.name](x, stack)
