"""A U-Net on MobileNetV2 (Sandler and others, 2018), whose weights have timm's names."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STAGES = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2))  # Channels, blocks and stride.
SKIPS = {0: 16, 1: 24, 2: 32, 4: 96}  # The channels of the stages that the decoder reads.
DECODER = (80, 64, 48, 32, 16)


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def _unit(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, outputs, kernel), nn.BatchNorm2d(outputs), nn.ReLU())


def _doubled(x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):  # Autocast would upsample in single precision.
        return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


class Separable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw = _conv(32, 32, 3, groups=32)
        self.bn1 = nn.BatchNorm2d(32)
        self.conv_pw = _conv(32, 16)
        self.bn2 = nn.BatchNorm2d(16)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv_pw(functional.relu6(self.bn1(self.conv_dw(x)))))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        hidden = 6 * inputs
        self.conv_pw = _conv(inputs, hidden)
        self.bn1 = nn.BatchNorm2d(hidden)
        self.conv_dw = _conv(hidden, hidden, 3, stride, groups=hidden)
        self.bn2 = nn.BatchNorm2d(hidden)
        self.conv_pwl = _conv(hidden, outputs)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.is_residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = functional.relu6(self.bn1(self.conv_pw(x)))
        y = functional.relu6(self.bn2(self.conv_dw(y)))
        y = self.bn3(self.conv_pwl(y))
        return x + y if self.is_residual else y


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = _conv(3, 32, 3, 2)
        self.bn1 = nn.BatchNorm2d(32)
        self.blocks = nn.ModuleList([nn.Sequential(Separable())])
        inputs = 16
        for outputs, count, stride in STAGES:
            later = [InvertedResidual(outputs, outputs, 1) for _ in range(count - 1)]
            self.blocks.append(nn.Sequential(InvertedResidual(inputs, outputs, stride), *later))
            inputs = outputs

    def forward(self, x: Tensor) -> list[Tensor]:
        x = functional.relu6(self.bn1(self.conv_stem(x)))
        stages = []
        for stage in self.blocks:
            x = stage(x)
            stages.append(x)
        return stages


class Segmenter(nn.Module):
    """RGB from 0 to 1, with sides that 32 divides, gives two logits a pixel: leaf, and symptom if it is leaf."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.bottom = _unit(STAGES[-1][0], DECODER[0])
        widths = zip(DECODER[:-1], reversed(SKIPS.values()), DECODER[1:], strict=True)
        self.decoder = nn.ModuleList(_unit(below + skip, outputs) for below, skip, outputs in widths)
        self.narrow = nn.Conv2d(DECODER[-1], 8, 1)
        self.colour = nn.Conv2d(3, 8, 3, padding=1)
        self.head = nn.Conv2d(8, 2, 1)
        self.coarse_head = nn.Conv2d(DECODER[-1], 2, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        pictures = (pictures - 0.45) / 0.225
        stages = self.encoder(pictures)
        x = self.bottom(stages[-1])
        for unit, stage in zip(self.decoder, reversed(SKIPS), strict=True):
            x = unit(torch.cat([_doubled(x), stages[stage]], 1))
        detail = functional.relu(_doubled(self.narrow(x)) + self.colour(pictures))
        return _doubled(self.coarse_head(x)) + self.head(detail)
