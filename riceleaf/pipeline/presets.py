"""What `run` and `study` chain together under each `--preset`."""

from dataclasses import dataclass

from detect_tf import DEFAULT_DETECTOR

LESION_GAN = "lesions"
ARM_KINDS = ("none", "standard", "gan_unfiltered", "gan_filtered", "real_lesions", "gan_lesions")
SHARE, FINISH = 0.25, 0.25  # See `plan.Arm`, and docs/reproduction.md for the choice.


@dataclass(frozen=True)
class Preset:
    detectors: tuple[str, ...]
    gan: str  # For whole photos.
    lesions: bool = False  # Whether `run` prefers a GAN of lesions.
    count: int | None = None  # Images to generate. None: see `plan.Source`.
    threshold: float | None = None  # None: limits per class from the real photos.
    top_up: bool = True  # Otherwise `count` is the number of images before the filter.
    keep_copies: bool = False
    features: str = "inception"
    share: float | None = SHARE
    finish: float = FINISH


PRESETS = {
    "cpu": Preset((DEFAULT_DETECTOR,), "cpu", lesions=True),
    "gpu": Preset((DEFAULT_DETECTOR,), "gpu"),
    "paper": Preset(
        ("frcnn_zf_paper", "ssd_vgg16_paper"), "paper", count=50_001, threshold=100, top_up=False, keep_copies=True,
        share=None, finish=0.0,
    ),
    "demo": Preset(("ssd_demo",), "demo", features="random"),
}  # fmt: skip
