"""Lesions painted on real leaves, and real leaves laid on other grounds. Both give exact masks."""

import torch
from torch import Tensor
from torch.nn import functional

from recipes.segmenter.bank import KNOWN, LEAF, RGB, SYMPTOM, SYMPTOM_KNOWN, chance, constant, turns, uniform

RIMS = ((0.36, 0.2, 0.1), (0.5, 0.27, 0.1), (0.22, 0.13, 0.09), (0.6, 0.38, 0.14), (0.45, 0.2, 0.14))
CENTRES = ((0.8, 0.75, 0.64), (0.78, 0.64, 0.42), (0.88, 0.85, 0.76), (0.62, 0.56, 0.5), (0.85, 0.58, 0.18), *RIMS[:2])
HALO = (0.7, 0.68, 0.15)


def blurred(x: Tensor, sigmas: Tensor, reach: int = 4) -> Tensor:
    """With a sigma for each picture."""
    count, channels, height, width = x.shape
    taps = (-0.5 * (torch.arange(-reach, reach + 1) / sigmas.view(-1, 1)) ** 2).softmax(1)
    taps = taps.repeat_interleave(channels, 0)[:, None, None]
    x = functional.pad(x.reshape(1, -1, height, width), [reach] * 4, "replicate")
    x = functional.conv2d(functional.conv2d(x, taps, groups=len(taps)), taps.mT, groups=len(taps))
    return x.view(count, channels, height, width)


def clouds(count: int, cells: int, size: int, channels: int = 1) -> Tensor:
    return functional.interpolate(torch.randn(count, channels, cells, cells), (size, size), mode="bilinear")


def _positions(size: int) -> Tensor:
    line = torch.linspace(-1, 1, size)
    return torch.stack(torch.meshgrid(line, line, indexing="xy"), 2)


def _along(leaf: Tensor) -> Tensor:
    """Each pixel's position along and across the leaf's long axis, as a sampling grid."""
    positions = _positions(leaf.shape[-1])
    weights = (leaf[:, 0] / (leaf.sum((1, 2, 3)).view(-1, 1, 1) + 1))[..., None]
    x, y = (positions - (weights * positions).sum((1, 2), keepdim=True)).unbind(3)
    xx, yy, xy = ((weights[..., 0] * product).sum((1, 2)) for product in (x * x, y * y, x * y))
    return (positions.view(1, -1, 2) @ turns(0.5 * torch.atan2(2 * xy, xx - yy))).view(len(leaf), *positions.shape)


def _noise(grid: Tensor) -> Tensor:
    field = torch.randn(len(grid), 1, 96, 96)
    return functional.grid_sample(field, grid, "bicubic", "reflection", align_corners=False)


def _picked(colours: tuple[tuple[float, ...], ...], count: int) -> Tensor:
    chosen = constant(colours)[torch.randint(len(colours), (count,))].view(count, 3, 1, 1)
    return chosen + uniform(count, -0.03, 0.03, 3)


def with_lesions(layers: Tensor, probability: float) -> Tensor:
    """Lesions are the peaks of a noise that is drawn out along the leaf: spots, streaks or dead stretches."""
    count, _, size, _ = layers.shape
    photo, leaf = layers[:, RGB], layers[:, LEAF]
    grid = _along(leaf)
    fineness = uniform(count, -3.3, -0.3).exp()
    elongation = (uniform(count, 0, 1) ** 2 * 2.6).exp()
    grid = grid * torch.cat([fineness / elongation, fineness], 3)
    height = _noise(grid) + uniform(count, 0.03, 0.2) * _noise(4 * grid)
    level = uniform(count, 0.9, 2.2) - (fineness < 0.1) * uniform(count, 0, 2)
    depth = (height - level) * leaf
    active = chance(count, probability) * leaf
    lesion = (0.5 + depth / (0.03 + fineness * uniform(count, 0.2, 0.6))).clamp(0, 1) * active

    grey = photo.mean(1, keepdim=True)
    usual = (grey * leaf).sum((2, 3), keepdim=True) / (leaf.sum((2, 3), keepdim=True) + 1) + 0.01
    light = (grey / usual).clamp(0.5, 1.4) ** 0.7 * (usual / 0.42).clamp(0.45, 1.1) ** 0.6
    halo = (1 + depth / uniform(count, 0.2, 0.8)).clamp(0, 1) * active * uniform(count, -0.6, 0.8).clamp(min=0)
    inner = ((depth - uniform(count, -0.3, 0.5)) / 0.25).clamp(0, 1)
    dead = torch.lerp(_picked(RIMS, count), _picked(CENTRES, count), inner) * (1 + 0.06 * clouds(count, 80, size))
    painted = torch.lerp(photo, light * constant(HALO).view(1, 3, 1, 1), halo)

    layers = layers.clone()
    layers[:, RGB] = torch.lerp(painted, light * dead, lesion * uniform(count, 0.8, 1)).clamp(0, 1)
    layers[:, SYMPTOM] = torch.maximum(layers[:, SYMPTOM], lesion)
    # Some sets count a yellow halo as symptom and others do not.
    layers[:, SYMPTOM_KNOWN] = torch.maximum(layers[:, SYMPTOM_KNOWN] * (halo < 0.1), lesion)
    return layers


def sheets(count: int, size: int) -> Tensor:
    """Paper and cloth: mostly white, also black or coloured, and some of it ruled or scribbled on."""
    shade = torch.lerp(uniform(count, 0.65, 1.05), uniform(count, 0, 0.6), chance(count, 0.3))
    tint = uniform(count, -0.04, 0.04, 3) + chance(count, 0.25) * uniform(count, -0.35, 0.35, 3)
    tint[:, 1] = torch.minimum(tint[:, 1], tint[:, ::2].amax(1))  # Not green.
    sheet = (shade + tint) * (1 + uniform(count, 0, 0.1) * clouds(count, 3, size))
    sheet = sheet + uniform(count, 0, 0.2) ** 2 * clouds(count, size // 2, size)
    across = (_positions(size).view(1, -1, 2) @ turns(6.3 * torch.rand(count))).mT.reshape(count, 2, size, size)
    is_line = ((across * uniform(count, 15, 90)).sin() > 0.96) * torch.cat([chance(count, 0.2), chance(count, 0.1)], 1)
    is_scribble = (clouds(count, 40, size).abs() < 0.12) * (clouds(count, 5, size) > 0.9) * chance(count, 0.3)
    ink = torch.maximum(is_line.amax(1, keepdim=True) * uniform(count, 0.2, 0.9), is_scribble)
    return torch.lerp(sheet, uniform(count, 0, 0.3, 3), ink).clamp(0, 1)


def laid_on(ground: Tensor, cut_outs: list[Tensor]) -> Tensor:
    """Each picture gets the first cut-out, and perhaps the others, with their shadows."""
    count = len(ground)
    layers = torch.cat([ground, torch.zeros_like(ground[:, :1]).expand(-1, 4, -1, -1)], 1)
    layers[:, KNOWN.start] = 1
    is_several = chance(count, 0.45)
    for index, cut_out in enumerate(cut_outs):
        alpha = (2.2 * blurred(cut_out[:, LEAF], uniform(count, 0.6, 1.2)) - 1.1).clamp(0, 1)
        alpha = alpha * (is_several if index else 1)
        offset = torch.randint(-9, 10, (2,), device="cpu").tolist()
        shadow = blurred(alpha, uniform(count, 1, 5), 8).roll(offset, (2, 3)) * uniform(count, -0.2, 0.85).clamp(min=0)
        warmth = 1 + uniform(count, 0, 0.7) * constant((0.0, 0.35, 1.0)).view(1, 3, 1, 1)  # Lamplight leaves it brown.
        layers[:, RGB] *= (1 - shadow * (1 - layers[:, LEAF])) ** warmth
        cut_out[:, LEAF] = 1
        cut_out[:, KNOWN.start] = 1
        layers = torch.lerp(layers, cut_out, alpha)
    return layers
