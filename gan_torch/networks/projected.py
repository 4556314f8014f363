"""A discriminator on the randomly mixed features of a frozen ImageNet network (Sauer and others, 2021)."""

import math

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from gan_torch.networks import ops
from gan_torch.networks.discriminator import with_minibatch_deviation
from gan_torch.networks.layers import GAIN, ClassEmbedding, Conv, conv_weight, normalise
from gan_torch.settings import RESNET, Settings
from riceleaf_tools.util import hub

LEAST_SIDE = 64  # Smaller images are enlarged to this for the ResNet.
# Channels of minibatch deviation. With none, each class collapses to one layout.
SPREADS = 8
SPREAD_GAIN = 4.0


class Fixed(nn.Module):
    """A convolution that does not learn. Checkpoints hold it only if it is `stored`."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None = None, stride: int = 1, stored: bool = False) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous(memory_format=ops.CHANNELS_LAST), persistent=stored)
        self.register_buffer("bias", bias, persistent=False)
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return ops.conv(x, self.weight, self.bias, self.stride, self.weight.shape[-1] // 2)


def _folded(weights: dict[str, Tensor], conv: str, norm: str, stride: int) -> Fixed:
    """A convolution and its batch norm in one."""
    gain = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5).rsqrt()
    bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return Fixed(weights[f"{conv}.weight"] * gain[:, None, None, None], bias, stride)


class Residual(nn.Module):
    def __init__(self, weights: dict[str, Tensor], name: str) -> None:
        super().__init__()
        shrinks = f"{name}.downsample.0.weight" in weights
        self.first = _folded(weights, f"{name}.conv1", f"{name}.bn1", 1 + shrinks)
        self.second = _folded(weights, f"{name}.conv2", f"{name}.bn2", 1)
        self.skip = _folded(weights, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


class ResNet(nn.Module):
    """ResNet-18's first stages, at strides 4, 8, 16 and 32."""

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        stored = safetensors.torch.load_file(hub.weights(RESNET, "The GAN preset `plain` needs no download"))
        weights = {name: tensor.float() for name, tensor in stored.items()}
        self.stem = _folded(weights, "conv1", "bn1", 2)
        self.stages = nn.ModuleList(
            nn.Sequential(*(Residual(weights, f"layer{stage + 1}.{block}") for block in (0, 1)))
            for stage in range(stages)
        )

    def forward(self, images: Tensor, precision: torch.dtype) -> list[Tensor]:
        x = ops.as_imagenet(images).to(precision, memory_format=ops.CHANNELS_LAST)
        x = functional.max_pool2d(self.stem(x), 3, 2, 1).relu()
        return [x := stage(x) for stage in self.stages]


def _mixer(inputs: int, outputs: int) -> Fixed:
    return Fixed(torch.randn(outputs, inputs, 1, 1) / math.sqrt(inputs), stored=True)


class Head(nn.Module):
    """From one map to a logit: the mean over 4×4 places, each projected onto the class's embedding."""

    def __init__(self, width: int, side: int, classes: int, settings: Settings) -> None:
        super().__init__()
        count = max(side.bit_length() - 3, 1)
        self.stride = 2 if side > 4 else 1
        self.kernels = nn.ParameterList(conv_weight(width, width, 3) for _ in range(count))
        self.biases = nn.ParameterList(torch.zeros(width) for _ in range(count))
        self.last = Conv(width + SPREADS, width, 1)
        self.embed = ClassEmbedding(classes, width, settings)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            x = ops.activate(ops.conv(x, kernel * (GAIN / math.sqrt(kernel[0].numel())), bias, self.stride, 1))
        direction = self.embed(labels)
        x = self.last(with_minibatch_deviation(x.to(direction.dtype), SPREADS, SPREAD_GAIN))
        return (x.mean((2, 3)) * direction).sum(1) / math.sqrt(x.shape[1])


class ProjectedDiscriminator(nn.Module):
    def __init__(self, settings: Settings, classes: int, precision: torch.dtype | None = None) -> None:
        super().__init__()
        self.side = max(settings.size, LEAST_SIDE)
        self.precision = precision
        width = max(settings.channel_max // 4, 64)
        stages = range(3 if self.side == LEAST_SIDE else 4)  # None smaller than 4×4.
        self.resnet = ResNet(len(stages))
        self.across_channels = nn.ModuleList(_mixer(64 << stage, width) for stage in stages)
        self.across_scales = nn.ModuleList(_mixer(width, width) for _ in stages[1:])
        self.heads = nn.ModuleList(Head(width, self.side // 4 >> stage, classes, settings) for stage in stages)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """A logit per image and head: high for real."""
        if images.shape[-1] < self.side:
            images = functional.interpolate(images, self.side, mode="bilinear")
        found = self.resnet(images, self.precision or images.dtype)
        # Unit length at each place bounds what the heads see, in place of the paper's spectral and batch norms.
        maps = [normalise(mix(x)) for mix, x in zip(self.across_channels, found, strict=True)]
        for level, mix in reversed(list(enumerate(self.across_scales))):
            maps[level] = (maps[level] + functional.interpolate(mix(maps[level + 1]), scale_factor=2)) / GAIN
        return torch.stack([head(x, labels) for head, x in zip(self.heads, maps, strict=True)], 1)
