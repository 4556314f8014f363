"""MobileNetV2 (Sandler and others, 2018) and MobileNetV3-Large (Howard and others, 2019), under timm's layer names."""

from typing import NamedTuple

from keras import layers

from detect_tf.modeling.backbones.builder import BackboneBuilder, Stages
from detect_tf.modeling.layers import Tensor


class Group(NamedTuple):
    """Inverted residual blocks with one output depth."""

    depth: int
    stride: int
    expanded: tuple[int, ...]  # Each block's inner depth. 0 leaves out the expansion.
    kernel: int = 3
    activation: str = "relu6"
    squeezes: bool = False


V2 = (
    Group(16, 1, (0,)),
    Group(24, 2, (96, 144)),
    Group(32, 2, (144, 192, 192)),
    Group(64, 2, (192, 384, 384, 384)),
    Group(96, 1, (384, 576, 576)),
    Group(160, 2, (576, 960, 960)),
    Group(320, 1, (960,)),
)
V3 = (
    Group(16, 1, (0,), 3, "relu"),
    Group(24, 2, (64, 72), 3, "relu"),
    Group(40, 2, (72, 120, 120), 5, "relu", True),
    Group(80, 2, (240, 200, 184, 184), 3, "hard_silu"),
    Group(112, 1, (480, 672), 3, "hard_silu", True),
    Group(160, 2, (672, 960, 960), 5, "hard_silu", True),
)


def mobilenet_v2(x: Tensor, builder: BackboneBuilder) -> Stages:
    return _mobilenet(x, builder, V2, "relu6", 32, (1280, 1, "conv_head", "bn2"))


def mobilenet_v3(x: Tensor, builder: BackboneBuilder) -> Stages:
    return _mobilenet(x, builder, V3, "hard_silu", 16, (960, 1, "blocks.6.0.conv", "blocks.6.0.bn1"))


def _mobilenet(
    x: Tensor,
    builder: BackboneBuilder,
    groups: tuple[Group, ...],
    activation: str,
    stem: int,
    top: tuple[int, int, str, str],
) -> Stages:
    net = builder.net
    stages = Stages()
    builder.stride = 2
    x = builder.conv(x, net.depth(stem), 3, "conv_stem", "bn1", activation, stride=2)
    for number, group in enumerate(groups):
        if builder.stride * group.stride > net.last_stride:
            return stages
        builder.stride *= group.stride
        for block in range(len(group.expanded)):
            x, expanded = _block(x, builder, group, number, block)
            if net.neck == "extras" and builder.stride == 32 and group.stride == 2 and not block:
                stages[16] = expanded  # Where the first of these papers attaches SSD.
        stages[builder.stride] = x
    return stages | {32: builder.conv(x, net.depth(top[0]), *top[1:], activation)}


def _block(x: Tensor, builder: BackboneBuilder, group: Group, number: int, block: int) -> tuple[Tensor, Tensor]:
    """The block's output, and its expanded input."""
    name = f"blocks.{number}.{block}"
    inner = group.expanded[block]
    expanded = x
    norms = (f"{name}.bn{index}" for index in (1, 2, 3))
    if inner:
        expanded = builder.conv(x, builder.net.depth(inner), 1, f"{name}.conv_pw", next(norms), group.activation)
    stride = 1 if block else group.stride
    y = builder.conv(expanded, None, group.kernel, f"{name}.conv_dw", next(norms), group.activation, stride)
    if group.squeezes:
        gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
        gate = builder.conv(gate, _eights(y.shape[-1] / 4), 1, f"{name}.se.conv_reduce", None, "relu")
        y = y * builder.conv(gate, y.shape[-1], 1, f"{name}.se.conv_expand", None, "hard_sigmoid")
    y = builder.conv(y, builder.net.depth(group.depth), 1, f"{name}.conv_pw{'l' if inner else ''}", next(norms), None)
    return x + y if x.shape == y.shape else y, expanded


def _eights(depth: float) -> int:
    """The nearest multiple of 8 that is not more than a tenth smaller."""
    nearest = max(int(depth + 4) // 8 * 8, 8)
    return nearest if nearest >= 0.9 * depth else nearest + 8
