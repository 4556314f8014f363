"""A photo with its boxes, and what every augmentation has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes


class Sample(NamedTuple):
    pixels: np.ndarray
    boxes: Boxes

    @property
    def size(self) -> tuple[int, int]:
        return images.size_of(self.pixels)

    def resized(self, size: tuple[int, int]) -> "Sample":
        return Sample(images.resize(self.pixels, *size), self.boxes.resized(self.size, size))

    def padded(self, size: tuple[int, int]) -> "Sample":
        return Sample(images.padded(self.pixels, size), self.boxes)


Draw = Callable[[], Sample]  # Gives another training photo, changed by the steps before this one.


@dataclass(frozen=True)
class Step:
    probability: float = 1.0
    photos_used: ClassVar[int] = 1

    def __call__(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        return self.apply(sample, rng, draw) if rng.random() < self.probability else sample

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        return Sample(self.recolour(sample.pixels, rng), sample.boxes)

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        """For steps that leave the boxes alone."""
        raise NotImplementedError
