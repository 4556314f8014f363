"""The packed photos as one tensor on the training device, and random views of them."""

import functools
import math
import zipfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

SIDE = 512
USUAL_SIDE = 384  # The product first looks at a photo with as many pixels as a square of this side.
# The layers of a sample. A target counts as far as it is known.
RGB, LEAF, SYMPTOM, KNOWN = slice(0, 3), slice(3, 4), slice(4, 5), slice(5, 7)
TARGETS, SYMPTOM_KNOWN = slice(3, 5), slice(6, 7)
ZOOMS = {"wheat": (0.5, 1.3), "canopy": (0.8, 1.25), "tungro": (0.8, 1.25), "lab": (0.7, 2.2), "field": (0.5, 1.3)}
USUAL_ZOOM = (0.65, 1.7)


def unpack(path: Path) -> list[tuple[str, Tensor]]:
    """Each photo's source, and its layers from 0 to 255."""
    samples = []
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist()[::2]:
            photo = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_COLOR)
            both = cv2.imdecode(np.frombuffer(archive.read(name.replace(".jpg", ".png")), np.uint8), 0)
            both = both.reshape(2, *photo.shape[:2])
            flags = np.concatenate([both == 255, both != 128]).astype(np.uint8)
            layers = np.concatenate([photo.transpose(2, 0, 1)[::-1], 255 * flags])
            samples.append((name.split("/")[0], torch.from_numpy(layers)))
    return samples


@functools.cache
def constant(values: tuple) -> Tensor:
    """Copying to a GPU waits for its queue, so it is done once."""
    return torch.tensor(values)


def uniform(count: int, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(count, channels, 1, 1).uniform_(low, high)


def chance(count: int, probability: float) -> Tensor:
    return (torch.rand(count, 1, 1, 1) < probability).float()


def turns(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(-1, 2, 2)


class Bank:
    def __init__(self, samples: list[tuple[str, Tensor]]) -> None:
        self.sources = [source for source, _ in samples]
        self.layers = torch.empty(len(samples), 7, SIDE, SIDE, dtype=torch.uint8)
        for index, (_, layers) in enumerate(samples):
            layers = layers.to(self.layers.device)[None].float()
            self.layers[index] = functional.interpolate(layers, (SIDE, SIDE), mode="bilinear")[0].round()
        aspects = torch.tensor([layers.shape[2] / layers.shape[1] for _, layers in samples]).sqrt()
        self.extents = torch.stack([aspects, 1 / aspects], 1)
        self.zooms = torch.tensor([ZOOMS.get(source, USUAL_ZOOM) for source in self.sources]).log()
        self.is_wheat = torch.tensor([source == "wheat" for source in self.sources])

    def weights(self, fractions: dict[str, float]) -> Tensor:
        """Each photo's chance, for batches with these fractions of the sources."""
        counts = Counter(self.sources)
        return torch.tensor([fractions.get(source, 0) / counts[source] for source in self.sources])

    def views(self, chosen: Tensor, size: int, cut_out: float = 0.0) -> Tensor:
        """Turned, flipped and zoomed. With `cut_out`, up to that much smaller, and with nothing beyond the photo."""
        count = len(chosen)
        zoom = torch.lerp(*self.zooms[chosen].T, torch.rand(count)).exp() / (1 + cut_out * torch.rand(count))
        is_square_on = torch.rand(count) < 0.35
        angles = 4 * torch.rand(count)
        angles = torch.where(is_square_on, angles.floor(), angles) * math.pi / 2
        stretch = (0.12 * torch.randn(count, 1, 2)).exp() * (2 * torch.randint(2, (count, 1, 2)) - 1)
        linear = turns(angles) * stretch * (size / USUAL_SIDE / zoom).view(-1, 1, 1) / self.extents[chosen, :, None]
        shift = (torch.rand(count, 2, 1) - 0.5) * (0.7 + 0.8 * cut_out)
        grid = functional.affine_grid(torch.cat([linear, shift], 2), [count, 7, size, size], align_corners=False)
        photos = self.layers.index_select(0, chosen).float()
        layers = functional.grid_sample(photos, grid, padding_mode="reflection", align_corners=False) / 255
        is_inside = (grid.abs().amax(3) < 1)[:, None]
        if cut_out:
            layers[:, LEAF] *= is_inside
            return layers
        # Photos that were turned in an editor have plain corners.
        is_corner = ~is_inside & (torch.rand(count, 1, 1, 1) < 0.3)
        corner = torch.zeros(count, 7, 1, 1)
        corner[:, RGB] = uniform(count, -1, 2).clamp(0, 1)
        corner[:, KNOWN.start] = 1
        return torch.where(is_corner, corner, layers)
