"""Feature extractors. Each takes normalised pixels and returns its maps, finest first."""

from collections.abc import Callable

from keras import layers

from detect_tf.layers import ChannelNorm, Tensor, activate, conv, convolution, normalise
from detect_tf.settings import Backbone


def zf(x: Tensor, net: Backbone) -> list[Tensor]:
    """Zeiler and Fergus, 2014, without its local contrast normalisation: one map at stride 16."""
    for index, (depth, kernel) in enumerate([(96, 7), (256, 5)], 1):
        x = conv(x, net.depth(depth), kernel, net.style, f"conv{index}", strides=2)
        x = layers.MaxPooling2D(3, 2, "same")(x)
    for index, depth in enumerate([384, 384, 256], 3):
        x = conv(x, net.depth(depth), 3, net.style, f"conv{index}")
    return [x]


def vgg16(x: Tensor, net: Backbone) -> list[Tensor]:
    """VGG16 with SSD's extra layers (Liu and others, figure 2). At 300 px the maps are 38, 19, 10, 5, 3 and 1 wide."""
    maps = []
    for block, (depth, count) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)], 1):
        for index in range(1, count + 1):
            x = conv(x, net.depth(depth), 3, net.style, f"conv{block}_{index}")
        if block == 4:
            maps.append(ChannelNorm(name="conv4_3_norm")(x))
        x = (layers.MaxPooling2D(3, 1, "same") if block == 5 else layers.MaxPooling2D(2, 2, "same"))(x)
    x = conv(x, net.depth(1024), 3, net.style, "fc6", dilation_rate=6)
    maps.append(x := conv(x, net.depth(1024), 1, net.style, "fc7"))
    for block, depth in enumerate([512, 256, 256, 256], 8):
        x = conv(x, net.depth(depth // 2), 1, net.style, f"conv{block}_1")
        shrink = {"padding": "valid"} if block >= 10 and min(x.shape[1:3]) >= 3 else {"strides": 2}
        maps.append(x := conv(x, net.depth(depth), 3, net.style, f"conv{block}_2", **shrink))
    return maps


def light(x: Tensor, net: Backbone) -> list[Tensor]:
    """A small residual network under a feature pyramid, sized for a CPU: maps at strides 8, 16 and 32."""
    x = conv(x, net.depth(24), 4, net.style, "stem", strides=4)
    x = conv(x, net.depth(24), 3, net.style, "stage2")
    stages = []
    for level, depth in enumerate([48, 96, 128], 3):
        x = conv(x, net.depth(depth), 3, net.style, f"stage{level}_down", strides=2)
        stages.append(x := _residual(x, net, f"stage{level}"))
    return pyramid(stages, net)


def _residual(x: Tensor, net: Backbone, name: str) -> Tensor:
    y = conv(x, x.shape[-1], 3, net.style, f"{name}_a")
    y = normalise(convolution(x.shape[-1], 3, net.style, f"{name}_b")(y), net.style, f"{name}_b")
    return activate(x + y, net.style)


def pyramid(stages: list[Tensor], net: Backbone) -> list[Tensor]:
    """Lin and others, 2017: each map gains what the coarser ones know."""
    maps: list[Tensor] = []
    for index, stage in reversed(list(enumerate(stages))):
        x = conv(stage, net.pyramid_depth, 1, net.style, f"lateral{index}")
        if maps:
            x = x + layers.UpSampling2D(2, interpolation="bilinear")(maps[0])[:, : x.shape[1], : x.shape[2]]
        maps.insert(0, x)
    return maps


BACKBONES: dict[str, Callable[[Tensor, Backbone], list[Tensor]]] = {f.__name__: f for f in (zf, vgg16, light)}
