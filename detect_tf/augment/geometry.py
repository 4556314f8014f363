"""Steps that move, hide or combine parts of photos, and their boxes with them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from detect_tf.augment.steps import Draw, Sample, Step
from riceleaf_tools.vision import images, tissue
from riceleaf_tools.vision.boxes import FLIP, MIRROR, TRANSPOSE, Boxes, area, overlap
from riceleaf_tools.vision.images import GREY

MIN_VISIBLE = 0.3  # A box with less of it left in view goes with its lesion.


def in_view(pixels: np.ndarray, boxes: Boxes, min_visible: float = MIN_VISIBLE) -> Sample:
    inside = boxes.clipped(*images.size_of(pixels))
    return Sample(pixels, inside[area(inside.xyxy) >= np.maximum(min_visible * area(boxes.xyxy), 1e-6)])


def _warp(sample: Sample, matrix: np.ndarray, size: tuple[int, int], canvas: np.ndarray | None = None) -> Sample:
    """Draw on `canvas`, or on grey. `matrix` [2, 3] maps pixel edges. A box becomes the box round its four corners."""
    on_centres = np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2].sum(1) / 2 - 0.5])
    border = cv2.BORDER_CONSTANT if canvas is None else cv2.BORDER_TRANSPARENT
    pixels = cv2.warpAffine(sample.pixels, on_centres, size, canvas, borderMode=border, borderValue=GREY)
    corners = sample.boxes.xyxy[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ matrix[:, :2].T + matrix[:, 2]
    return in_view(pixels, sample.boxes.moved(np.concatenate([corners.min(1), corners.max(1)], 1)))


def oriented(sample: Sample, orientation: int) -> Sample:
    pixels = cv2.flip(sample.pixels, {MIRROR: 1, FLIP: 0}[orientation & ~TRANSPOSE])
    pixels = cv2.transpose(pixels) if orientation & TRANSPOSE else pixels
    return Sample(pixels, sample.boxes.oriented(orientation, *sample.size))


def _window(size: tuple[int, int], fraction: float, ratio: float, rng: Generator) -> np.ndarray:
    """A random xyxy rectangle with that fraction of the area and ratio of width to height, as far as they fit."""
    sides = np.sqrt(fraction * size[0] * size[1] * np.array([ratio, 1 / ratio])).round().astype(int).clip(1, size)
    corner = rng.integers(0, size - sides + 1)
    return np.concatenate([corner, corner + sides])


@dataclass(frozen=True)
class HorizontalFlip(Step):
    probability: float = 0.5

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        return oriented(sample, MIRROR)


@dataclass(frozen=True)
class VerticalFlip(Step):
    probability: float = 0.5

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        return oriented(sample, FLIP)


@dataclass(frozen=True)
class Rotation90(Step):
    probability: float = 0.5

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        return oriented(sample, MIRROR | TRANSPOSE)


@dataclass(frozen=True)
class Rotation(Step):
    probability: float = 0.5
    max_degrees: float = 15.0

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        centre = sample.size[0] / 2, sample.size[1] / 2
        return _warp(sample, cv2.getRotationMatrix2D(centre, rng.uniform(-1, 1) * self.max_degrees, 1), sample.size)


@dataclass(frozen=True)
class Crop(Step):
    """A window that holds `min_object_covered` of some box. The photo stays whole if none is found."""

    min_object_covered: float = 1.0
    min_aspect_ratio: float = 0.75
    max_aspect_ratio: float = 1.33
    min_area: float = 0.1
    max_area: float = 1.0
    overlap_thresh: float = MIN_VISIBLE
    random_coef: float = 0.0  # The API's way to say 1 - probability.

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        xyxy = sample.boxes.xyxy
        for _ in range(50 if rng.random() >= self.random_coef else 0):
            ratio = rng.uniform(self.min_aspect_ratio, self.max_aspect_ratio)
            x0, y0, x1, y1 = window = _window(sample.size, rng.uniform(self.min_area, self.max_area), ratio, rng)
            if not len(xyxy) or (overlap(xyxy, window) >= self.min_object_covered * area(xyxy) - 1e-6).any():
                moved = sample.boxes.moved(xyxy - [x0, y0, x0, y0])
                return in_view(sample.pixels[y0:y1, x0:x1], moved, self.overlap_thresh)
        return sample


@dataclass(frozen=True)
class SsdCrop(Step):
    """Liu and others, section 2.2: the whole photo, or a crop that holds a randomly chosen fraction of a box."""

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        covered = float(rng.choice([0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]))
        return Crop(0.85, covered, 0.5, 2.0, overlap_thresh=covered)(sample, rng, draw)


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Scale the longer side to a random multiple of `output_size`, then crop or pad to a square at a random place."""

    output_size: int = 512
    scale_min: float = 0.1
    scale_max: float = 2.0
    max_stretch: float = 0.0  # Ours: the logarithm of the most that width over height may change.
    log_uniform: bool = False  # Ours: halving is as likely as doubling.
    clutter_probability: float = 0.0  # Ours: of padding with an unboxed part of another photo, and not with grey.

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        if self.log_uniform:
            scale = math.exp(rng.uniform(*np.log([self.scale_min, self.scale_max])))
        else:
            scale = rng.uniform(self.scale_min, self.scale_max)
        stretch = np.exp(rng.uniform(-0.5, 0.5) * self.max_stretch * np.array([1, -1]))
        scales = scale * self.output_size / max(sample.size) * stretch
        spare = self.output_size - scales * np.array(sample.size)
        matrix = np.column_stack([np.diag(scales), rng.random(2) * spare])
        size = (self.output_size, self.output_size)
        clutter = None
        if self.clutter_probability and spare.max() > 0 and rng.random() < self.clutter_probability:
            clutter = _unboxed_part(draw(), rng)
        return _warp(sample, matrix, size, None if clutter is None else np.array(images.resize(clutter, *size)))


@dataclass(frozen=True)
class SquareCrop(Step):
    """Zhou and others, 2019: a square whose side is a multiple of the photo's longer one, black outside the photo."""

    max_border: int = 128  # The square's centre keeps this far from the edges, or half as far, and so on, to fit.
    scale_min: float = 0.6
    scale_max: float = 1.3
    num_scales: int = 8

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        size = np.array(sample.size)
        scale = rng.choice(np.linspace(self.scale_min, self.scale_max, self.num_scales))
        side = max(int(scale * size.max()), 1)
        halvings = np.ceil(np.log2(np.maximum(2 * self.max_border / size, 1)))
        border = (self.max_border // 2**halvings).astype(int)
        centre = rng.integers(border, size - border + 1)
        matrix = np.column_stack([np.eye(2), side // 2 - centre])
        return _warp(sample, matrix, (side, side), np.zeros((side, side, 3), np.uint8))


@dataclass(frozen=True)
class Erasing(Step):
    """Zhong and others, 2020: a rectangle of noise. Boxes that it all but hides go too."""

    probability: float = 0.5
    min_area: float = 0.02
    max_area: float = 0.2

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        fraction = rng.uniform(self.min_area, self.max_area)
        ratio = math.exp(rng.uniform(-1.2, 1.2))
        x0, y0, x1, y1 = window = _window(sample.size, fraction, ratio, rng)
        pixels = sample.pixels.copy()
        xyxy = sample.boxes.xyxy
        pixels[y0:y1, x0:x1] = rng.integers(0, 256, (y1 - y0, x1 - x0, 3), np.uint8)
        return Sample(pixels, sample.boxes[overlap(xyxy, window) <= (1 - MIN_VISIBLE) * area(xyxy)])


@dataclass(frozen=True)
class Mix(Step):
    """Blend with another training photo, and keep the boxes of both."""

    probability: float = 0.5
    min_weight: float = 0.4
    max_weight: float = 0.6
    photos_used = 2

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        other = draw().resized(sample.size)
        weight = rng.uniform(self.min_weight, self.max_weight)
        pixels = cv2.addWeighted(sample.pixels, weight, other.pixels, 1 - weight, 0)
        return Sample(pixels, Boxes.join([sample.boxes, other.boxes]))


@dataclass(frozen=True)
class Mosaic(Step):
    """Bochkovskiy and others, 2020: the four sides of a random cross show parts of four photos."""

    probability: float = 0.5
    photos_used = 4

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        size = np.array(sample.size)
        pixels = np.empty_like(sample.pixels)
        parts = []
        x, y = (rng.uniform(0.3, 0.7, 2) * size).astype(int)
        for index, (x0, y0, x1, y1) in enumerate([(0, 0, x, y), (x, 0, size[0], y), (0, y, x, size[1]), (x, y, *size)]):
            source = draw().resized(sample.size) if index else sample
            sides = np.array([x1 - x0, y1 - y0])
            xyxy = source.boxes.xyxy
            centre = rng.choice(xyxy).reshape(2, 2).mean(0) if len(xyxy) else size / 2
            left, top = (centre - rng.uniform(0.3, 0.7, 2) * sides).astype(int).clip(0, size - sides)
            window = source.pixels[top : top + sides[1], left : left + sides[0]]
            pixels[y0:y1, x0:x1], boxes = in_view(window, source.boxes.moved(xyxy - [left, top, left, top]))
            parts.append(boxes.moved(boxes.xyxy + np.array([x0, y0, x0, y0])))
        return Sample(pixels, Boxes.join(parts))


@dataclass(frozen=True)
class Background(Step):
    """Behind a leaf on paper or cloth, put an unboxed part of another photo, so the ground cannot tell the class."""

    probability: float = 0.5

    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        if (ground := tissue.plain_ground(sample.pixels)) is None:
            return sample
        own = np.array(cv2.mean(sample.pixels, (ground > 0.5).view(np.uint8))[:3])
        if not (found := [part for _ in range(3) if (part := _unboxed_part(draw(), rng)) is not None]):
            return sample
        scenery = max(found, key=lambda part: np.abs(cv2.mean(part)[:3] - own).sum())
        # Its light is multiplied in, which keeps the leaf's shadow.
        lit = np.minimum(sample.pixels / own.astype(np.float32), 1) * images.resize(scenery, *sample.size)
        return Sample(cv2.blendLinear(lit.astype(np.uint8), sample.pixels, ground, 1 - ground), sample.boxes)


def _unboxed_part(sample: Sample, rng: Generator) -> np.ndarray | None:
    for fraction in np.geomspace(0.5, 0.04, 10):
        x0, y0, x1, y1 = window = _window(sample.size, fraction, 1, rng)
        if not overlap(sample.boxes.xyxy, window).any():
            return sample.pixels[y0:y1, x0:x1]
    return None
