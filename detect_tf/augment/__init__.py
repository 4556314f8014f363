"""Box-aware augmentation with OpenCV. Each step's fields are its options in `pipeline.config`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from detect_tf.augment import colour, geometry
from detect_tf.augment.steps import Draw, Sample, Step
from riceleaf_tools.vision.boxes import FLIP, MIRROR


def sevenfold(sample: Sample, number: int, rng: Generator) -> Sample:
    """The second paper's figure 2: the photo, or it turned, flipped either way, brighter, darker or noisy."""
    pixels, boxes = sample
    versions: list[Draw] = [
        lambda: sample,
        lambda: geometry.oriented(geometry.oriented(sample, MIRROR), FLIP),
        lambda: geometry.oriented(sample, MIRROR),
        lambda: geometry.oriented(sample, FLIP),
        lambda: Sample(colour.toned(pixels, 1.3 * np.eye(3)), boxes),
        lambda: Sample(colour.toned(pixels, 0.7 * np.eye(3)), boxes),
        lambda: Sample(colour.Noise().recolour(pixels, rng), boxes),
    ]
    return versions[number]()


@dataclass(frozen=True)
class Sevenfold(Step):
    def apply(self, sample: Sample, rng: Generator, draw: Draw) -> Sample:
        return sevenfold(sample, int(rng.integers(7)), rng)


def augmented(draw: Draw, steps: Sequence[Step], rng: Generator, sample: Sample | None = None) -> Sample:
    """`sample`, or else a photo that `draw` gives, after each of the steps."""
    sample = sample or draw()
    for index, step in enumerate(steps):
        sample = step(sample, rng, functools.partial(augmented, draw, steps[:index], rng))
    return sample


STEPS: dict[str, type[Step]] = {
    "random_horizontal_flip": geometry.HorizontalFlip,
    "random_vertical_flip": geometry.VerticalFlip,
    "random_rotation90": geometry.Rotation90,
    "random_crop_image": geometry.Crop,
    "ssd_random_crop": geometry.SsdCrop,
    "random_scale_crop_and_pad_to_square": geometry.ScaleJitter,
    "random_square_crop_by_scale": geometry.SquareCrop,
    "random_adjust_brightness": colour.Brightness,
    "random_adjust_contrast": colour.Contrast,
    "random_adjust_saturation": colour.Saturation,
    "random_adjust_hue": colour.Hue,
    "random_jpeg_quality": colour.JpegQuality,
    # The first paper's steps that the API lacks.
    "random_rotation": geometry.Rotation,
    "random_blur": colour.Blur,
    "random_sharpen": colour.Sharpen,
    "random_noise": colour.Noise,
    "random_erasing": geometry.Erasing,
    "random_mix_images": geometry.Mix,
    # Others that it lacks.
    "sevenfold": Sevenfold,
    "random_background": geometry.Background,
    "random_mosaic": geometry.Mosaic,
    "random_white_balance": colour.WhiteBalance,
}
