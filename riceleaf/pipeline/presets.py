"""What `run` and `study` chain together under each `--preset`."""

from dataclasses import dataclass, replace

from detect_tf import DEFAULT_DETECTOR

LESION_GAN = "lesions"
ARM_KINDS = ("none", "standard", "gan_unfiltered", "gan_filtered", "real_lesions", "gan_lesions")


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
    synthetic_fraction: float | None = 0.25  # See `plan.Arm`, and docs/reproduction.md for the choice.
    finish: float = 0.25
    without_gpu: "Preset | None" = None  # What stands in for it on a CPU.


@dataclass(frozen=True)
class Recipe:
    """The options that choose a preset, or replace its parts."""

    preset: str | None = None
    minutes: float | None = None
    config: tuple[str, ...] = ()
    width: float | None = None
    steps: int | None = None
    gan: str | None = None
    size: int | None = None
    kimg: float | None = None
    count: int | None = None
    gan_python: str | None = None


_PAPER = Preset(
    detectors=("frcnn_zf_paper", "ssd_vgg16_paper"),
    gan="paper",
    count=50_001,
    threshold=100,
    top_up=False,
    keep_copies=True,
    synthetic_fraction=None,
    finish=0.0,
)
_PAPER_NETWORKS = replace(_PAPER, detectors=("frcnn_zf", "ssd_vgg16"))
PRESETS = {
    "cpu": Preset((DEFAULT_DETECTOR,), "cpu", lesions=True),
    "gpu": Preset((DEFAULT_DETECTOR,), "gpu"),
    "paper": _PAPER,
    # At 256 px a CPU would train the GAN for months, and label its images for hours.
    "paper-networks": replace(_PAPER_NETWORKS, without_gpu=replace(_PAPER_NETWORKS, gan="plain", count=2000)),
    "demo": Preset(("ssd_demo",), "demo", features="random"),
}


def choose(name: str | None, has_gpu: bool) -> Preset:
    preset = PRESETS[name or ("gpu" if has_gpu else "cpu")]
    return preset if has_gpu else preset.without_gpu or preset
