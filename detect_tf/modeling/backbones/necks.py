"""From a trunk's stages to the maps that a detector reads, finest first."""

from keras import layers

from detect_tf.modeling.backbones.builder import Stages
from detect_tf.modeling.layers import ChannelNorm, Tensor, conv, depthwise, doubled
from detect_tf.pipeline_config.settings import Backbone
from riceleaf_tools.util.errors import UserError

EXTRA_DEPTHS = (512, 256, 256, 128)


def _extra(x: Tensor, depth: int, net: Backbone, name: str, stride: int = 1) -> Tensor:
    """A 3×3 layer past the trunk's end."""
    if net.separable_neck:
        return conv(depthwise(3, f"{name}_depthwise", stride)(x), depth, 1, net.style, name)
    return conv(x, depth, 3, net.style, name, strides=stride)


def single(stages: Stages, net: Backbone) -> list[Tensor]:
    if net.strides[0] not in stages:
        raise UserError(f"first_stage_features_stride is {net.strides[0]}, but this backbone has {sorted(stages)}")
    return [stages[net.strides[0]]]


def pyramid(stages: Stages, net: Backbone) -> list[Tensor]:
    """Lin and others, 2017: each map gains what the coarser ones know. Levels past the trunk's last are new."""
    if net.strides[0] not in stages:
        raise UserError(f"the pyramid starts at stride {net.strides[0]}, but this backbone has {sorted(stages)}")
    sources = [stage for stride, stage in stages.items() if stride >= net.strides[0]]
    for stride in net.strides[len(sources) :]:
        x = _extra(sources[-1], 2 * net.pyramid_depth, net, f"extra{stride}_down", stride=2)
        sources.append(_extra(x, 2 * net.pyramid_depth, net, f"extra{stride}"))
    maps: list[Tensor] = []
    for index, stage in reversed(list(enumerate(sources))):
        x = conv(stage, net.pyramid_depth, 1, net.style, f"lateral{index}")
        if maps:
            x = x + doubled(maps[0], *x.shape[1:3])
        maps.insert(0, x)
    return maps[: len(net.strides)]


def extras(stages: Stages, net: Backbone) -> list[Tensor]:
    """SSD's six maps: the trunk's last two, and four that shrink on from there."""
    if net.name == "vgg16":
        return _vgg_extras(stages, net)
    maps = list(stages.values())[-2:]
    for block, depth in enumerate(EXTRA_DEPTHS, 1):
        x = conv(maps[-1], net.depth(depth // 2), 1, net.style, f"extra{block}_1")
        maps.append(_extra(x, net.depth(depth), net, f"extra{block}_2", stride=2))
    return maps


def _vgg_extras(stages: Stages, net: Backbone) -> list[Tensor]:
    """Liu and others, figure 2. At 300 px the maps are 38, 19, 10, 5, 3 and 1 wide."""
    x = conv(layers.MaxPooling2D(3, 1, "same")(stages[16]), net.depth(1024), 3, net.style, "fc6", dilation_rate=6)
    x = conv(x, net.depth(1024), 1, net.style, "fc7")
    maps = [ChannelNorm(name="conv4_3_norm")(stages[8]), x]
    for block, depth in enumerate([512, 256, 256, 256], 8):
        x = conv(x, net.depth(depth // 2), 1, net.style, f"conv{block}_1")
        shrink = {"padding": "valid"} if block >= 10 and min(x.shape[1:3]) >= 3 else {"strides": 2}
        x = conv(x, net.depth(depth), 3, net.style, f"conv{block}_2", **shrink)
        maps.append(x)
    return maps
