"""ZF, VGG16, and a small residual network for training from scratch."""

from keras import layers

from detect_tf.modeling.backbones.builder import BackboneBuilder, Stages
from detect_tf.modeling.layers import Tensor, activate, conv, convolution, normalise
from detect_tf.pipeline_config.settings import Backbone


def zf(x: Tensor, builder: BackboneBuilder) -> Stages:
    """Zeiler and Fergus, 2014, without its local contrast normalisation."""
    net = builder.net
    stages = {}
    for index, (depth, kernel) in enumerate([(96, 7), (256, 5)], 1):
        x = conv(x, net.depth(depth), kernel, net.style, f"conv{index}", strides=2)
        stages[2 ** (2 * index - 1)] = x
        x = layers.MaxPooling2D(3, 2, "same")(x)
        stages[4**index] = x
    for index, depth in enumerate([384, 384, 256], 3):
        x = conv(x, net.depth(depth), 3, net.style, f"conv{index}")
    return stages | {16: x}


def vgg16(x: Tensor, builder: BackboneBuilder) -> Stages:
    """Simonyan and Zisserman, 2015, up to conv5_3."""
    net = builder.net
    stages = Stages()
    position = 0  # timm numbers its convolutions, activations and poolings in one row.
    for block, (depth, count) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)], 1):
        x = layers.MaxPooling2D(2, 2, "same")(x) if stages else x
        builder.stride = 2 ** (block - 1)
        for index in range(1, count + 1):
            if net.pretrained:
                x = builder.conv(
                    x, net.depth(depth), 3, f"conv{block}_{index}", None, "relu", 1, f"features.{position}"
                )
            else:
                x = conv(x, net.depth(depth), 3, net.style, f"conv{block}_{index}")
            position += 2
        stages[builder.stride] = x
        position += 1
    return stages


def light(x: Tensor, builder: BackboneBuilder) -> Stages:
    net = builder.net
    x = conv(x, net.depth(24), 4, net.style, "stem", strides=4)
    x = conv(x, net.depth(24), 3, net.style, "stage2")
    stages = {4: x}
    for level, depth in enumerate([48, 96, 128], 3):
        x = conv(x, net.depth(depth), 3, net.style, f"stage{level}_down", strides=2)
        stages[2**level] = x = _residual(x, net, f"stage{level}")
    return stages


def _residual(x: Tensor, net: Backbone, name: str) -> Tensor:
    y = conv(x, x.shape[-1], 3, net.style, f"{name}_a")
    y = normalise(convolution(x.shape[-1], 3, net.style, f"{name}_b")(y), net.style, f"{name}_b")
    return activate(x + y, net.style)
