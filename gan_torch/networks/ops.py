"""Convolution and resampling whose second derivatives are as cheap as their first.

R1 and path length regularisation differentiate a gradient. PyTorch has no second derivative for `grid_sample`, and a
slow one for convolutions. All are linear in the image, so the backward pass is just the transposed map, and its
backward pass the map again.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.nn import functional

Map = Callable[[Tensor], Tensor]
CHANNELS_LAST = torch.channels_last
FLOAT16_LIMIT = 256  # Keeps the next convolution's sums in range (Karras and others, 2020b, appendix D.1).
_twice = ContextVar("twice", default=False)


@contextmanager
def differentiated_twice() -> Iterator[None]:
    """For a forward pass whose gradient with respect to its input, not its weights, is differentiated again."""
    token = _twice.set(True)
    try:
        yield
    finally:
        _twice.reset(token)


def _geometry(stride: int, padding: int, transposed: bool) -> tuple[Any, ...]:
    return [stride] * 2, [padding] * 2, [1, 1], transposed, [0, 0], 1


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int, padding: int, transposed: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.form = stride, padding, transposed
        return torch.convolution(x, weight, None, *_geometry(*ctx.form))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        stride, padding, transposed = ctx.form
        gradient = gradient.contiguous(memory_format=CHANNELS_LAST)
        for_x = None
        for_weight = None
        if ctx.needs_input_grad[0]:
            for_x = _Convolution.apply(gradient, weight, stride, padding, not transposed)
        if ctx.needs_input_grad[1] and not torch.is_grad_enabled():  # Not in the inner pass, which has no use for it.
            arguments = gradient, x, weight, None, *_geometry(*ctx.form), [False, True, False]
            for_weight = torch.ops.aten.convolution_backward(*arguments)[1]
        return for_x, for_weight, None, None, None


def conv(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, padding: int = 0, transposed: bool = False
) -> Tensor:
    """In the precision of `x`."""
    weight = weight.to(x.dtype, memory_format=CHANNELS_LAST)
    bias = None if bias is None else bias.to(x.dtype)
    if not _twice.get():
        return torch.convolution(x, weight, bias, *_geometry(stride, padding, transposed))
    x = _Convolution.apply(x, weight, stride, padding, transposed)
    return x if bias is None else x + bias[:, None, None]


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, apply: Map, transpose: Map) -> Tensor:
        ctx.maps = transpose, apply
        return apply(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _LinearMap.apply(gradient, *ctx.maps), None, None


@functools.cache
def _kernel(taps: tuple[int, ...], total: float, channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    line = torch.tensor(taps, dtype=dtype, device=device) / sum(taps)
    return (total * line.outer(line)).repeat(channels, 1, 1, 1).contiguous(memory_format=CHANNELS_LAST)


def _as_convolution(x: Tensor, padding: int, stride: int, gain: float, transposed: bool) -> Tensor:
    """The [1, 3, 3, 1] low-pass filter on each channel, or its transpose: one kernel when run eagerly."""
    x = x.contiguous(memory_format=CHANNELS_LAST)
    taps = cast(tuple[int, ...], (1, 3, 3, 1))
    if transposed and stride > 1:
        # Repeating each pixel is the factor [1, 1]. A transposed convolution is 25 times slower in a CPU's bfloat16.
        x = functional.interpolate(x, scale_factor=2)
        taps = (1, 2, 1)
        padding = 2 - padding
        stride = 1
        gain = gain / 4
    elif transposed:
        padding = 3 - padding
    return functional.conv2d(
        x, _kernel(taps, gain, x.shape[1], x.dtype, x.device), None, stride, padding, 1, x.shape[1]
    )


def _as_slices(x: Tensor, padding: int, stride: int, gain: float, transposed: bool) -> Tensor:
    """The same as sums of shifted slices, which a compiler fuses with the operations around them."""
    if transposed:
        if stride > 1:  # A zero between each two pixels.
            x = functional.pad(x[:, :, :, None, :, None], (0, 1, 0, 0, 0, 1)).flatten(4).flatten(2, 3)[..., :-1, :-1]
        padding = 3 - padding
        stride = 1
    x = functional.pad(x, [padding] * 4)
    x = (x[..., :-3] + x[..., 3:] + 3 * (x[..., 1:-2] + x[..., 2:-1]))[..., ::stride]
    x = (x[..., :-3, :] + x[..., 3:, :] + 3 * (x[..., 1:-2, :] + x[..., 2:-1, :]))[..., ::stride, :]
    return (x * (gain / 64)).contiguous(memory_format=CHANNELS_LAST)


def _filters(padding: int, stride: int, gain: float) -> list[Map]:
    form = _as_slices if get_proxy_mode() else _as_convolution
    return [functools.partial(form, padding=padding, stride=stride, gain=gain, transposed=t) for t in (False, True)]


def blur(x: Tensor, padding: int, gain: float = 1.0) -> Tensor:
    """Each side grows by 2 × `padding` - 3."""
    return _LinearMap.apply(x, *_filters(padding, 1, gain))


def downsample(x: Tensor) -> Tensor:
    return _LinearMap.apply(x, *_filters(1, 2, 1.0))


def upsample(x: Tensor) -> Tensor:
    return _LinearMap.apply(x, *reversed(_filters(1, 2, 4.0)))


def warp(x: Tensor, grid: Tensor) -> Tensor:
    """Bilinear `grid_sample` with reflected borders. The grid gets no gradient."""
    bilinear = 0
    reflection = 2
    like = x.detach()
    return _LinearMap.apply(
        x,
        lambda image: torch.grid_sampler_2d(image, grid, bilinear, reflection, False),
        lambda g: torch.ops.aten.grid_sampler_2d_backward(g, like, grid, bilinear, reflection, False, [True, False])[0],
    )


def as_imagenet(images: Tensor) -> Tensor:
    """From the range -1 to 1 to the mean and spread that ImageNet networks expect."""
    usual = zip(images.unbind(1), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
    return torch.stack([((channel + 1) / 2 - mean) / spread for channel, mean, spread in usual], 1)


def activate(x: Tensor) -> Tensor:
    """Leaky ReLU, in place. Callers fold its gain of √2 into the weights before it, which saves a pass over `x`."""
    x = functional.leaky_relu_(x, 0.2)
    return x.clamp(-FLOAT16_LIMIT, FLOAT16_LIMIT) if x.dtype == torch.float16 else x
