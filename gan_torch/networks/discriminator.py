"""StyleGAN2's residual discriminator, conditioned by projection onto the class's embedding."""

import itertools
import math

import torch
from torch import Tensor, nn

from gan_torch.networks import ops
from gan_torch.networks.layers import ClassEmbedding, Conv, Dense
from gan_torch.settings import Settings

GROUP = 4


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = math.sqrt(0.5)  # The sum of the two paths keeps unit variance.
        self.first = Conv(inputs, inputs, 3)
        self.second = Conv(inputs, outputs, 3, down=True, gain=half)
        self.skip = Conv(inputs, outputs, 1, down=True, active=False, gain=half)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)) + self.skip(x)


def with_minibatch_deviation(x: Tensor, channels: int = 1, gain: float = 1.0) -> Tensor:
    """More channels: the spread within each run of 4 images. Real and fake batches that are joined never mix."""
    groups = x.reshape(-1, GROUP, channels, x[0].numel() // channels)
    spread = gain * ((groups - groups.mean(1, keepdim=True)).square().mean(1) + 1e-8).sqrt().mean(2)
    added = spread[:, None].expand(-1, GROUP, -1).reshape(-1, channels, 1, 1).expand(-1, -1, *x.shape[2:])
    return torch.cat([x, added], 1)


class Discriminator(nn.Module):
    def __init__(self, settings: Settings, classes: int, precision: torch.dtype | None = None) -> None:
        super().__init__()
        depths = [settings.channels(resolution) for resolution in reversed(settings.resolutions)]
        self.precision = precision
        last = depths[-1]
        self.blocks = nn.Sequential(Conv(3, depths[0], 1), *(Block(a, b) for a, b in itertools.pairwise(depths)))
        self.last = Conv(last + 1, last, 3)
        self.dense = nn.Sequential(Dense(16 * last, last, active=True), Dense(last, last))
        self.embed = ClassEmbedding(classes, last, settings)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """A logit per image: high for real."""
        x = self.blocks(images.to(self.precision or images.dtype, memory_format=ops.CHANNELS_LAST)).to(images.dtype)
        x = self.dense(self.last(with_minibatch_deviation(x)).flatten(1))
        return (x * self.embed(labels)).sum(1) / math.sqrt(x.shape[1])
