"""Cartoon leaves with exact boxes, for the demo and the tests. They are not photographs of any disease."""

from pathlib import Path

import cv2
import numpy as np

from riceleaf_tools.formats import voc
from riceleaf_tools.util import files
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, overlap

# Rim colour, centre colour, and the ranges of half length and half width as shares of the picture.
LESIONS = {
    "blast": ((110, 60, 35), (215, 215, 205), (0.13, 0.19), (0.07, 0.10)),
    "blight": ((225, 205, 95), (240, 225, 150), (0.20, 0.30), (0.06, 0.09)),
    "brown_spot": ((150, 85, 30), (85, 40, 20), (0.08, 0.12), (0.08, 0.11)),
}


def leaf(name: str, rng: np.random.Generator, size: int = 128) -> tuple[np.ndarray, Boxes]:
    soil = np.array([50, 60, 45]) + rng.normal(0, 12, (6, 6, 1)) + rng.normal(0, 4, 3)
    pixels = cv2.resize(soil.clip(0, 255).astype(np.uint8), (size, size), interpolation=cv2.INTER_CUBIC)
    angle = rng.choice([0, 90]) + rng.uniform(-15, 15)
    along = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    across, middle = np.array([-along[1], along[0]]), rng.uniform(0.45, 0.55, 2) * size

    def ellipse(on: np.ndarray, centre: np.ndarray, half: np.ndarray, colour: object) -> None:
        cv2.ellipse(on, (tuple(centre), tuple(2 * half), angle), np.asarray(colour, float).tolist(), -1)

    green = np.array([70, 150, 60]) + rng.normal(0, 9, 3)
    ellipse(pixels, middle, np.array([1.1, rng.uniform(0.27, 0.36)]) * size, green)
    for offset in np.linspace(-0.2, 0.2, 5):
        ellipse(pixels, middle + across * offset * size, np.array([size, 0.6]), green * 0.87)

    rim, core, length, width = LESIONS[name]
    corners: list[list[int]] = []
    for _ in range(rng.integers(1, 5)):
        centre = middle + size * (along * rng.uniform(-0.3, 0.3) + across * rng.uniform(-0.16, 0.16))
        half, mask = size * np.array([rng.uniform(*length), rng.uniform(*width)]), np.zeros((size, size), np.uint8)
        ellipse(mask, centre, half, [255])
        x, y, w, h = cv2.boundingRect(mask)
        if not overlap(np.array([x, y, x + w, y + h]), np.reshape(corners, (-1, 4))).any():
            ellipse(pixels, centre, half, rim)
            ellipse(pixels, centre, half * 0.6, core)
            corners.append([x, y, x + w, y + h])
    mottle = cv2.resize(rng.normal(1, 0.06, (16, 16)), (size, size), interpolation=cv2.INTER_CUBIC)[..., None]
    noisy = cv2.GaussianBlur(pixels, (0, 0), 0.8) * mottle + rng.normal(0, 3, pixels.shape)
    return noisy.clip(0, 255).astype(np.uint8), Boxes.of(corners, [name] * len(corners))


def write(folder: Path, per_class: int, seed: int = 0, size: int = 128) -> None:
    """A folder per class of PNGs with VOC XML. Files that are already there are left alone."""
    for c, name in enumerate(LESIONS):
        for index in range(per_class):
            path = folder / name / f"drawn_{index:03}.png"
            if not path.with_suffix(".xml").exists():
                pixels, boxes = leaf(name, np.random.default_rng([seed, c, index]), size)
                files.write(path, images.png(pixels))
                files.write(path.with_suffix(".xml"), voc.dumps(path, (size, size), boxes))
