"""Steps that change light, colour and sharpness, and leave the boxes alone."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from detect_tf.augment.steps import Step


@dataclass(frozen=True)
class Blur(Step):
    probability: float = 0.5
    max_sigma: float = 1.5

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        return cv2.GaussianBlur(pixels, (0, 0), max(rng.uniform(0.2, 1) * self.max_sigma, 0.1))


@dataclass(frozen=True)
class Sharpen(Step):
    probability: float = 0.5
    max_amount: float = 1.5

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        amount = rng.uniform(0.2, 1) * self.max_amount
        return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 1), -amount, 0)


@dataclass(frozen=True)
class Noise(Step):
    probability: float = 0.5
    max_stddev: float = 0.04  # As a fraction of white.

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        noise = rng.standard_normal(pixels.shape, np.float32) * (255 * rng.uniform(0.2, 1) * self.max_stddev)
        return cv2.add(pixels, noise, dtype=cv2.CV_8U)


def toned(pixels: np.ndarray, matrix: np.ndarray, shift: Any = 0.0) -> np.ndarray:
    return cv2.transform(pixels, np.column_stack([matrix, np.broadcast_to(shift, 3)]))


@dataclass(frozen=True)
class Brightness(Step):
    max_delta: float = 0.2

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        return toned(pixels, np.eye(3), 255 * rng.uniform(-1, 1) * self.max_delta)


@dataclass(frozen=True)
class Contrast(Step):
    min_delta: float = 0.8
    max_delta: float = 1.25

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        gain = rng.uniform(self.min_delta, self.max_delta)
        return toned(pixels, gain * np.eye(3), (1 - gain) * np.array(cv2.mean(pixels)[:3]))


@dataclass(frozen=True)
class Saturation(Step):
    min_delta: float = 0.8
    max_delta: float = 1.25

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        gain = rng.uniform(self.min_delta, self.max_delta)
        return toned(pixels, gain * np.eye(3) + (1 - gain) / 3)


@dataclass(frozen=True)
class Hue(Step):
    max_delta: float = 0.02  # As a fraction of the colour circle.

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        angle = 2 * math.pi * rng.uniform(-1, 1) * self.max_delta
        return toned(pixels, cv2.Rodrigues(np.full(3, angle / math.sqrt(3)))[0])


@dataclass(frozen=True)
class WhiteBalance(Step):
    max_delta: float = 0.1  # The logarithm of each channel's largest gain.

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        return toned(pixels, np.diag(np.exp(rng.uniform(-1, 1, 3) * self.max_delta)))


@dataclass(frozen=True)
class JpegQuality(Step):
    probability: float = 0.5
    min_jpeg_quality: int = 0
    max_jpeg_quality: int = 100

    def recolour(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        quality = int(rng.integers(self.min_jpeg_quality, self.max_jpeg_quality + 1))
        encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
