"""Finding the training picture that a sample is most like, and whether it is a near copy of it."""

from dataclasses import dataclass

import numpy as np

from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import orient

SIDE = 16
NEIGHBOURS = 3  # So that two more shots of the same leaf do not shrink a photo's neighbourhood to nothing.
NEAR = 0.5  # A sample is a copy within this share of the way from a photo to its third nearest other.


def sketch(pixels: np.ndarray) -> np.ndarray:
    """A small picture of unit length, whatever the colour cast and contrast."""
    small = images.resize(pixels, SIDE, SIDE).astype(np.float32)
    small -= small.mean((0, 1))
    return small / (np.linalg.norm(small) + 1e-6)


@dataclass(frozen=True)
class Match:
    index: int
    orientation: int  # Turns the sample to lie like the training picture.
    closeness: float  # The distance, as a share of that to the training picture's third nearest other.

    @property
    def is_copy(self) -> bool:
        return self.closeness < NEAR


class Originals:
    def __init__(self, pictures: np.ndarray) -> None:
        self.pictures = pictures
        self.sketches = np.array([sketch(pixels) for pixels in pictures])
        self.radii = np.full(len(pictures), np.nan)  # Filled as needed, since all of them would take quadratic time.

    def _distances(self, sketches: np.ndarray) -> np.ndarray:
        """[sketches, orientations, originals]"""
        turned = np.stack([orient(np.moveaxis(sketches, 0, 2), orientation) for orientation in range(8)])
        rows = np.moveaxis(turned, 3, 0).reshape(8 * len(sketches), -1)
        cosines = rows @ self.sketches.reshape(len(self.sketches), -1).T
        return np.sqrt(np.maximum(2 - 2 * cosines, 0)).reshape(len(sketches), 8, -1)

    def nearest(self, samples: np.ndarray) -> list[Match]:
        distances = self._distances(np.array([sketch(pixels) for pixels in samples])).reshape(len(samples), -1)
        orientations, indices = np.divmod(distances.argmin(1), len(self.pictures))
        if len(new := indices[np.isnan(self.radii[indices])]):
            others = np.sort(self._distances(self.sketches[new]).min(1), 1)
            self.radii[new] = others[:, NEIGHBOURS] if len(self.pictures) > NEIGHBOURS else 1.0
        closeness = distances.min(1) / np.maximum(self.radii[indices], 1e-3)
        return [
            Match(*match) for match in zip(indices.tolist(), orientations.tolist(), closeness.tolist(), strict=True)
        ]
