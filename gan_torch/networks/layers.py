"""Layers with an equalised learning rate: weights are stored at unit variance and scaled when used."""

import math

import torch
from torch import Tensor, nn

from gan_torch.networks import ops
from gan_torch.settings import Settings

GAIN = math.sqrt(2)  # Restores the variance that a leaky ReLU takes.


def normalise(x: Tensor) -> Tensor:
    return x * (x.square().mean(1, keepdim=True) + 1e-8).rsqrt()


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, active: bool = False, rate: float = 1.0, bias: float = 0.0) -> None:
        """`rate` multiplies this layer's learning rate."""
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full([outputs], bias / rate))
        self.active = active
        self.gain = rate * (GAIN if active else 1)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.addmm(self.bias, x, self.weight.T, beta=self.gain, alpha=self.gain / math.sqrt(x.shape[1]))
        return ops.activate(x) if self.active else x


class ClassEmbedding(Dense):
    """Class indices to vectors. At `strength` 0 every class has the same one, and the GAN is unconditional."""

    strength: Tensor

    def __init__(self, classes: int, width: int, settings: Settings) -> None:
        super().__init__(classes, width, bias=0.5 if settings.gradual_classes else 0.0)
        self.register_buffer("strength", torch.ones([]), persistent=False)

    def forward(self, labels: Tensor) -> Tensor:
        one_hot = labels[:, None] == torch.arange(self.weight.shape[1], device=labels.device)
        return normalise(super().forward(one_hot * self.strength))


def conv_weight(inputs: int, outputs: int, kernel: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs, kernel, kernel).contiguous(memory_format=ops.CHANNELS_LAST))


class Conv(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, down: bool = False, active: bool = True, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.weight = conv_weight(inputs, outputs, kernel)
        self.bias = nn.Parameter(torch.zeros(outputs)) if active else None
        self.down = down
        self.gain = gain * (GAIN if active else 1)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight * (self.gain / math.sqrt(self.weight[0].numel()))
        kernel = self.weight.shape[-1]
        bias = None if self.bias is None else self.bias * self.gain
        if self.down and kernel > 1:
            x = ops.conv(ops.blur(x, 2), weight, bias, stride=2)
        else:
            x = ops.conv(ops.downsample(x) if self.down else x, weight, bias, padding=kernel // 2)
        return x if bias is None else ops.activate(x)


class StyledConv(nn.Module):
    """Modulation, convolution, demodulation and noise (Karras and others, 2020a, equations 1 to 3).

    Scaling the activations before and after one shared convolution equals scaling the weights for each image.
    """

    def __init__(self, inputs: int, outputs: int, latent: int, up: bool = False) -> None:
        super().__init__()
        self.style = Dense(latent, inputs, bias=1.0)
        self.weight = conv_weight(inputs, outputs, 3)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros([]))
        self.up = up

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        # Demodulation undoes any scale of the style or the weights, so these only keep float16 in range.
        style = normalise(self.style(w))
        weight = self.weight / math.sqrt(self.weight[0].numel())
        demodulation = GAIN * (style.square() @ weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        x = x * style.to(x.dtype)[:, :, None, None]
        if self.up:
            x = ops.blur(ops.conv(x, weight.transpose(0, 1), stride=2, transposed=True), 1, gain=4.0)
        else:
            x = ops.conv(x, weight, padding=1)
        noise = torch.randn(len(x), 1, *x.shape[2:], dtype=w.dtype, device=x.device) * (GAIN * self.noise_strength)
        x = (
            x * demodulation.to(x.dtype)[:, :, None, None]
            + noise.to(x.dtype)
            + (GAIN * self.bias).to(x.dtype)[:, None, None]
        )
        return ops.activate(x)


class ToRgb(nn.Module):
    """A modulated 1×1 convolution without demodulation. The image has the full precision of `w`."""

    def __init__(self, inputs: int, latent: int) -> None:
        super().__init__()
        self.style = Dense(latent, inputs, bias=1.0)
        self.weight = nn.Parameter(torch.randn(inputs, 3))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        weights = self.style(w)[:, :, None] * self.weight / math.sqrt(channels)
        rgb = (x.permute(0, 2, 3, 1).reshape(count, -1, channels) @ weights.to(x.dtype)).to(w.dtype) + self.bias
        return rgb.reshape(count, height, width, 3).permute(0, 3, 1, 2)
