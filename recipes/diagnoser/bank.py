"""Photos as tensors, with what is known of where their lesions and leaves are."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from recipes.diagnoser.catalogue import Entry
from recipes.diagnoser.settings import HEALTHY
from riceleaf_tools.vision import images, tissue

SIDE = 448
FOCUSES = 16
LARGE_BOX = 0.05  # Of the photo. Such a box holds healthy tissue too.


class Bank:
    def __init__(self, data: Path, entries: Sequence[Entry]) -> None:
        photos = [images.read(data / entry.file).pixels for entry in entries]
        layers = [_layers(data, entry, photo) for entry, photo in zip(entries, photos, strict=True)]
        # Each is uint8 [N, channels, SIDE, SIDE]. A leaf is marked only where it lies on a plain ground.
        self.pixels, self.lesions, self.leaves = torch.from_numpy(np.stack(layers)).split([3, 1, 1], 1)
        self.focuses = torch.from_numpy(np.stack([_focuses(own) for own in layers]))
        self.aspects = torch.tensor([photo.shape[1] / photo.shape[0] for photo in photos])
        self.labels = torch.tensor([entry.label for entry in entries])
        self.has_lesions = self.lesions.amax((1, 2, 3)) > 0
        self.has_leaf = self.leaves.amax((1, 2, 3)) > 0


def _layers(data: Path, entry: Entry, photo: np.ndarray) -> np.ndarray:
    square = cv2.resize(photo, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    ground = tissue.plain_ground(square) if entry.source in ("lab", "uci", "coffee") else None
    leaf = np.zeros((SIDE, SIDE)) if ground is None else 255 * (1 - ground)
    return np.stack([*square.transpose(2, 0, 1), lesion_mask(data, entry, square), leaf.astype(np.uint8)])


def lesion_mask(data: Path, entry: Entry, square: np.ndarray) -> np.ndarray:
    """From a mask, outlines or boxes, whichever the photo has."""
    mask, path = np.zeros((SIDE, SIDE), np.uint8), data / entry.file
    if entry.image_class == HEALTHY:
        return mask
    if entry.file.startswith("tungro/") and (drawn := data / "masks/tungro" / f"{path.stem}.png").exists():
        return cv2.resize(cv2.imread(str(drawn), cv2.IMREAD_GRAYSCALE), (SIDE, SIDE))
    if path.with_suffix(".txt").exists():
        for line in path.with_suffix(".txt").read_text().splitlines():
            outline = SIDE * np.array(line.split()[1:], float).reshape(-1, 2)
            cv2.fillPoly(mask, [outline.round().astype(np.int32)], 255)
    for x0, y0, x1, y1 in (SIDE * np.array(entry.boxes).reshape(-1, 4)).round().astype(int).tolist():
        if (x1 - x0) * (y1 - y0) > LARGE_BOX * SIDE**2:
            leafiness = tissue.leafiness(tissue.lab(square[y0:y1, x0:x1]))
            mask[y0:y1, x0:x1][leafiness < np.median(leafiness)] = 255
        else:
            cv2.ellipse(mask, (((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0 + 2, y1 - y0 + 2), 0), 255, cv2.FILLED)
    return mask


def _focuses(layers: np.ndarray) -> np.ndarray:
    """Points to zoom in on, as x and y from -1 to 1: on a lesion, else on the leaf, else near the middle."""
    random = np.random.default_rng(0)
    for mask in layers[3:]:
        if len(points := np.argwhere(mask[::2, ::2] > 127)[:, ::-1]):
            return (random.choice(points, FOCUSES) * 4 / SIDE - 1).astype(np.float32)
    return random.uniform(-0.4, 0.4, (FOCUSES, 2)).astype(np.float32)
