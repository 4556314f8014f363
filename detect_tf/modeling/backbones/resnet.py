"""ResNets (He and others, 2016) with the stride in the 3×3 convolution, under timm's layer names."""

from keras import layers

from detect_tf.modeling.backbones.stack import Stack, Stages
from detect_tf.modeling.layers import Tensor

BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
BOTTLENECKED = ("resnet50", "resnet101")


def resnet(x: Tensor, stack: Stack) -> Stages:
    stack.stride = 2
    x = stack.conv(x, stack.net.depth(64), 7, "conv1", "bn1", "relu", stride=2)
    x, stages = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x)), {}
    for number in range(1, 5):
        if 2 << number <= stack.net.last_stride:
            stages[2 << number] = x = stage(x, stack, number)
    return stages


def stage(x: Tensor, stack: Stack, number: int) -> Tensor:
    stack.stride, depth = 2 << number, stack.net.depth(32 << number)
    for block in range(BLOCKS[stack.net.name][number - 1]):
        name, stride, y = f"layer{number}.{block}", 2 if number > 1 and not block else 1, x
        plan = [(depth, 3, stride), (depth, 3, 1)]
        if stack.net.name in BOTTLENECKED:
            plan = [(depth, 1, 1), (depth, 3, stride), (4 * depth, 1, 1)]
        for index, (width, kernel, step) in enumerate(plan, 1):
            activation = "relu" if index < len(plan) else None
            y = stack.conv(y, width, kernel, f"{name}.conv{index}", f"{name}.bn{index}", activation, step)
        if x.shape != y.shape:
            x = stack.conv(x, y.shape[-1], 1, f"{name}.downsample.0", f"{name}.downsample.1", None, stride)
        x = layers.ReLU()(x + y)
    return x
