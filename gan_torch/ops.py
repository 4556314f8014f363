"""Resampling whose second derivatives are as cheap as their first.

R1 and path length regularisation differentiate a gradient. PyTorch has no second derivative for `grid_sample`, and a
slow one for filters on single channels. Both are linear in the image, so the backward pass is just the transposed
map, and its backward pass the map again.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Map = Callable[[Tensor], Tensor]
CHANNELS_LAST = torch.channels_last


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, apply: Map, transpose: Map) -> Tensor:
        ctx.maps = transpose, apply
        return apply(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _LinearMap.apply(gradient, *ctx.maps), None, None


@functools.cache
def _binomial(channels: int, gain: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    taps = torch.tensor([1.0, 3.0, 3.0, 1.0], dtype=dtype, device=device) / 8
    return (gain * taps.outer(taps)).repeat(channels, 1, 1, 1).contiguous(memory_format=CHANNELS_LAST)


def _filters(x: Tensor, padding: int, stride: int, gain: float) -> tuple[Map, Map]:
    """The [1, 3, 3, 1] low-pass filter on each channel, and its transpose."""
    kernel, groups = _binomial(x.shape[1], gain, x.dtype, x.device), x.shape[1]

    def filtered(x: Tensor, padding: int = padding) -> Tensor:
        return functional.conv2d(x.contiguous(memory_format=CHANNELS_LAST), kernel, None, stride, padding, 1, groups)

    def transposed(x: Tensor) -> Tensor:
        if stride == 1:  # The kernel is symmetric, so only the padding differs.
            return filtered(x, 3 - padding)
        return functional.conv_transpose2d(
            x.contiguous(memory_format=CHANNELS_LAST), kernel, None, stride, padding, 0, groups
        )

    return filtered, transposed


def blur(x: Tensor, padding: int, gain: float = 1.0) -> Tensor:
    """Each side grows by 2 × `padding` - 3."""
    return _LinearMap.apply(x, *_filters(x, padding, 1, gain))


def downsample(x: Tensor) -> Tensor:
    return _LinearMap.apply(x, *_filters(x, 1, 2, 1.0))


def upsample(x: Tensor) -> Tensor:
    return _LinearMap.apply(x, *reversed(_filters(x, 1, 2, 4.0)))


def warp(x: Tensor, grid: Tensor) -> Tensor:
    """Bilinear `grid_sample` with reflected borders. The grid gets no gradient."""
    bilinear, reflection, like = 0, 2, x.detach()
    return _LinearMap.apply(
        x,
        lambda image: torch.grid_sampler_2d(image, grid, bilinear, reflection, False),
        lambda g: torch.ops.aten.grid_sampler_2d_backward(g, like, grid, bilinear, reflection, False, [True, False])[0],
    )


def activate(x: Tensor) -> Tensor:
    """Leaky ReLU. Callers fold its gain of √2 into the weights and bias before it, which saves a pass over `x`."""
    return functional.leaky_relu(x, 0.2)
