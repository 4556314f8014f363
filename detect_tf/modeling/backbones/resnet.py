"""ResNets (He and others, 2016) with the stride in the 3×3 convolution, under timm's layer names."""

from keras import layers

from detect_tf.modeling.backbones.builder import BackboneBuilder, Stages
from detect_tf.modeling.layers import Tensor

BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
BOTTLENECKED = ("resnet50", "resnet101")


def resnet(x: Tensor, builder: BackboneBuilder) -> Stages:
    builder.stride = 2
    x = builder.conv(x, builder.net.depth(64), 7, "conv1", "bn1", "relu", stride=2)
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    stages = {}
    for number in range(1, 5):
        if 2 << number <= builder.net.last_stride:
            stages[2 << number] = x = stage(x, builder, number)
    return stages


def stage(x: Tensor, builder: BackboneBuilder, number: int) -> Tensor:
    builder.stride = 2 << number
    depth = builder.net.depth(32 << number)
    for block in range(BLOCKS[builder.net.name][number - 1]):
        name = f"layer{number}.{block}"
        stride = 2 if number > 1 and not block else 1
        y = x
        plan = [(depth, 3, stride), (depth, 3, 1)]
        if builder.net.name in BOTTLENECKED:
            plan = [(depth, 1, 1), (depth, 3, stride), (4 * depth, 1, 1)]
        for index, (width, kernel, step) in enumerate(plan, 1):
            activation = "relu" if index < len(plan) else None
            y = builder.conv(y, width, kernel, f"{name}.conv{index}", f"{name}.bn{index}", activation, step)
        if x.shape != y.shape:
            x = builder.conv(x, y.shape[-1], 1, f"{name}.downsample.0", f"{name}.downsample.1", None, stride)
        x = layers.ReLU()(x + y)
    return x
