"""Training pictures, composed so that a photo's setting, distance and light say nothing about its disease.

Each has a subject photo and a healthy ground photo, of any source. The subject fills the picture, or is cut out and
laid on the ground, or lends only its lesions to the ground's leaves.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gan_torch.networks.dinov2 import PATCH
from recipes.diagnoser.bank import FOCUSES, Bank
from recipes.diagnoser.catalogue import NOT_RICE_LABEL
from recipes.diagnoser.settings import Composition

BLIND_ZOOM = 1.3  # The most for a diseased photo without lesion labels, whose lesions a closer view might miss.
BLANK = 0.1  # The fraction of not-rice pictures that show only paper or noise.


class Batch(NamedTuple):
    pixels: Tensor  # [B, 3, size, size], from -1 to 1.
    lesions: Tensor  # [B, 1, grid, grid]: how much of each patch is labelled as a lesion.
    labels: Tensor
    is_composite: Tensor  # Whether the subject has left its own setting.
    shows_ground: Tensor


class View(NamedTuple):
    pixels: Tensor
    lesions: Tensor
    leaf: Tensor
    inside: Tensor  # Where the photo itself lies. Its mirror images fill the rest.


def compose(bank: Bank, subjects: Tensor, grounds: Tensor, settings: Composition) -> Batch:
    """`subjects` and `grounds` are places in the bank."""
    count, labels = len(subjects), bank.labels[subjects]
    has_lesions, has_leaf, is_healthy = bank.has_lesions[subjects], bank.has_leaf[subjects], labels == 0
    is_rice = labels != NOT_RICE_LABEL
    draw = torch.rand(count)
    is_blended = (draw < settings.blended) & has_lesions
    is_cut_out = (draw > 1 - settings.cut_out) & (has_lesions | has_leaf | is_healthy)

    place = _uniform(-0.5, 0.5, count, 2)
    zoom = _log_uniform(*settings.zoom, count)
    zoom = zoom.where(has_lesions | is_healthy | ~is_rice, _log_uniform(max(settings.zoom[0], 0.75), BLIND_ZOOM, count))
    subject = _view(bank, subjects, zoom, place, is_blended, settings.size)
    ground_zoom = _log_uniform(0.9, 2.5, count) * (1 + (is_blended & bank.has_leaf[grounds]))
    ground = _view(bank, grounds, ground_zoom, place, is_blended, settings.size)

    # A healthy subject is cut along a random outline, or a seam would mean disease.
    blobs = functional.interpolate(torch.randn(count, 1, 5, 5), settings.size, mode="bicubic")
    outline = _choose(has_lesions, subject.lesions, (blobs > 0.9).float())
    cut = _choose(has_leaf, subject.leaf, (12 * _spread(outline, settings.size // 20)).clamp(0, 1))
    paper = _paper(count, settings.size)
    is_on_paper = _chance(0.3, count) | ~is_rice
    backdrop = _choose(is_on_paper, paper, ground.pixels)
    opacity = _choose(is_cut_out, cut * subject.inside, _choose(_chance(0.5, count), subject.inside, 1.0))
    pixels = backdrop.lerp(subject.pixels, opacity)

    blended, kept = _blend(subject, ground)
    enough = (0.5 * (subject.lesions * subject.inside).sum((1, 2, 3))).clamp(max=4 * PATCH**2)
    is_blended = is_blended & (kept.sum((1, 2, 3)) > enough)
    pixels = _choose(is_blended, blended, pixels)
    lesions = _choose(is_blended, kept, subject.lesions * opacity)
    blank = _choose(_chance(0.3, count), torch.rand_like(paper), paper * torch.rand(count, 3, 1, 1))
    pixels = _choose(~is_rice & _chance(BLANK, count), blank, pixels)
    pixels = _relight(pixels, settings.colour)
    shows_ground = is_blended | (~is_on_paper & (opacity.amin((1, 2, 3)) < 1))
    cover = functional.avg_pool2d(lesions, PATCH)
    return Batch(2 * pixels - 1, cover, labels, is_blended | is_cut_out, shows_ground)


def _view(bank: Bank, photos: Tensor, zoom: Tensor, place: Tensor, pinned: Tensor, size: int) -> View:
    """Each photo turned, mirrored and zoomed. In a close or `pinned` view, one of its focuses lies at `place`."""
    count = len(photos)
    quarter_turns = torch.randint(4, [count]) * math.pi / 2
    angle = _uniform(0, 2 * math.pi, count).where(_chance(0.5, count), quarter_turns)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    stretch = (bank.aspects[photos] * _log_uniform(0.75, 1.33, count)).sqrt()
    mirror = 1 - 2 * _chance(0.5, count)
    linear = torch.stack([mirror / stretch, stretch], 1)[:, :, None] * turn / zoom[:, None, None]
    focus = bank.focuses[photos, torch.randint(FOCUSES, [count])]
    is_focused = pinned | (zoom > BLIND_ZOOM) | (bank.has_lesions[photos] & (zoom > 0.9))
    shift = (focus - (linear @ place[:, :, None])[:, :, 0]).where(is_focused[:, None], 0.3 * place)
    # Sampled at twice the size and then averaged, against aliasing.
    axis = (torch.arange(2 * size) + 0.5) / size - 1
    grid = axis[:, None] * linear[:, None, None, :, 0] + axis[:, None, None] * linear[:, None, None, :, 1]
    grid = grid + shift[:, None, None]
    layers = torch.cat([bank.pixels[photos], bank.lesions[photos], bank.leaves[photos]], 1)
    layers = functional.grid_sample(layers / 255, grid, padding_mode="reflection", align_corners=False)
    layers = functional.avg_pool2d(layers, 2)
    inside = (grid[:, ::2, ::2].abs().amax(3) <= 1)[:, None].float()
    return View(layers[:, :3], layers[:, 3:4], layers[:, 4:], inside)


def _blend(subject: View, ground: View) -> tuple[Tensor, Tensor]:
    """The subject's lesions on the ground's green tissue, in the ground's light. Also returns where they lie."""
    lesions = subject.lesions * subject.inside
    halo = (3 * _spread(lesions, 3)).clamp(0, 1)
    rim = halo * (1 - lesions) + 1e-6
    red, green, blue = ground.pixels.split(1, 1)
    is_green = (10 * (green - torch.maximum(0.9 * red, blue))).clamp(0, 1)

    def mean(pixels: Tensor, weights: Tensor) -> Tensor:
        return (pixels * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)

    gain = (mean(ground.pixels, rim * is_green + 1e-8) + 0.1) / (mean(subject.pixels, rim) + 0.1)
    lit = subject.pixels * gain.clamp(0.5, 2).sqrt()
    return ground.pixels.lerp(lit, halo * is_green), lesions * is_green


def _paper(count: int, size: int) -> Tensor:
    shade = _uniform(0.75, 1, count, 1, 1, 1).where(_chance(0.8, count, 1, 1, 1), torch.rand(count, 1, 1, 1))
    blotches = shade + 0.03 * torch.randn(count, 3, 1, 1) + 0.04 * torch.randn(count, 1, 3, 3)
    return functional.interpolate(blotches, size, mode="bilinear").clamp(0, 1)


def _relight(pixels: Tensor, strength: float) -> Tensor:
    """Another camera: white balance, exposure, saturation, contrast, gamma, sharpness and noise."""
    count = len(pixels)

    def factor(spread: float, channels: int = 1) -> Tensor:
        return (strength * _uniform(-spread, spread, count, channels, 1, 1)).exp()

    pixels = pixels * factor(0.1, 3) * factor(0.25)
    pixels = pixels.mean(1, keepdim=True).lerp(pixels, factor(0.35))
    pixels = pixels.mean((1, 2, 3), keepdim=True).lerp(pixels, factor(0.3))
    pixels = pixels.clamp(1e-4, 1) ** factor(0.3)
    softness = _uniform(-0.8, 1, count, 1, 1, 1) * _chance(0.5, count, 1, 1, 1)
    pixels = pixels.lerp(_spread(pixels, 1), softness)
    return (pixels + 0.02 * torch.rand(count, 1, 1, 1) ** 2 * torch.randn_like(pixels)).clamp(0, 1)


def _spread(layers: Tensor, radius: int) -> Tensor:
    """A box blur."""
    side = 2 * radius + 1
    rows = functional.avg_pool2d(layers, (1, side), 1, (0, radius), count_include_pad=False)
    return functional.avg_pool2d(rows, (side, 1), 1, (radius, 0), count_include_pad=False)


def _choose(condition: Tensor, chosen: Tensor, otherwise: Tensor | float) -> Tensor:
    return torch.where(condition[:, None, None, None], chosen, otherwise)


def _chance(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def _log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return _uniform(math.log(low), math.log(high), *shape).exp()
