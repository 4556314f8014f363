"""What light, lenses and compression do to a photo."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from recipes.segmenter.bank import chance, constant, uniform
from recipes.segmenter.painting import blurred, clouds

TO_YCBCR = ((0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813))
TO_RGB = ((1, 0, 1.402), (1, -0.3441, -0.7141), (1, 1.772, 0))


def relit(photos: Tensor, strength: Tensor) -> Tensor:
    """Hue changes little, since it is what tells dead tissue from living."""
    count, _, size, _ = photos.shape
    gain = uniform(count, -0.35, 0.25) + uniform(count, -0.06, 0.06, 3) + 0.12 * clouds(count, 4, size)
    photos = (photos * (strength * gain).exp()).clamp(1e-3, 1) ** (strength * uniform(count, -0.25, 0.25)).exp()
    saturation = (strength * uniform(count, -0.4, 0.25)).exp()
    return torch.lerp(photos.mean(1, keepdim=True), photos, saturation).clamp(0, 1)


def _mixed(matrix: tuple[tuple[float, ...], ...], photos: Tensor) -> Tensor:
    return torch.einsum("dc,nchw->ndhw", constant(matrix), photos)


def _quantised(planes: Tensor, steps: Tensor) -> Tensor:
    line = torch.arange(8.0)
    cosines = (math.pi / 8 * line[:, None] * (line + 0.5)).cos() / 2
    cosines[0] /= math.sqrt(2)
    basis = torch.kron(cosines, cosines)
    steps = steps * (1 + 0.6 * (line[:, None] + line).flatten())
    blocks = functional.pixel_unshuffle(planes, 8).unflatten(1, (-1, 64)).flatten(3).mT
    blocks = ((blocks @ basis.T / steps).round() * steps) @ basis
    return functional.pixel_shuffle(blocks.mT.reshape(len(planes), -1, planes.shape[2] // 8, planes.shape[3] // 8), 8)


def compressed(photos: Tensor) -> Tensor:
    """Much as by JPEG, at qualities from about 45 to 95."""
    steps = uniform(len(photos), 1, 15) / 255
    planes = _mixed(TO_YCBCR, photos)
    chroma = _quantised(functional.avg_pool2d(planes[:, 1:], 2), 1.3 * steps)
    chroma = functional.interpolate(chroma, scale_factor=2.0, mode="bilinear")
    return _mixed(TO_RGB, torch.cat([_quantised(planes[:, :1], steps), chroma], 1))


def degraded(photos: Tensor, probability: float) -> Tensor:
    count = len(photos)
    soft = blurred(photos, uniform(count, 0.5, 1.6))
    photos = torch.lerp(photos, soft, chance(count, probability) - 0.8 * chance(count, 0.2))  # Below 0 it sharpens.
    photos = photos + uniform(count, 0, 0.14) ** 2 * torch.randn_like(photos)
    return torch.lerp(photos, compressed(photos), chance(count, probability)).clamp(0, 1)
