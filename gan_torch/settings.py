"""The GAN's hyperparameters and presets. This module imports no PyTorch."""

from dataclasses import dataclass, replace

from riceleaf_tools.util.errors import UserError

RESNET = "timm/resnet18.tv_in1k"  # Whose features a projected discriminator sees.
UNCONDITIONAL = "all"  # The one class of photos that have none.


@dataclass(frozen=True)
class Settings:
    size: int = 256
    channel_base: int = 16384
    channel_max: int = 512
    latent: int = 512  # Width of z and w.
    mapping_layers: int = 2
    batch: int = 32
    kimg: float = 1500  # Thousands of real images shown to the discriminator.
    learning_rate: float = 0.0025
    discriminator_rate: float = 1.0  # Times the learning rate.
    style_mixing: float = 0.9
    r1_every: int = 16  # Steps. 0 turns a regulariser off.
    r1_scale: float = 0.0002
    path_length_every: int = 4
    path_length_weight: float = 2.0
    ada_target: float = 0.6
    ada_kimg: float = 500  # How long p takes to go from 0 to 1.
    ada_max: float = 0.85  # Past this, augmentations leak into the samples.
    orientations: int = 1  # 8 shows each photo in every flip and quarter turn.
    distinct: bool = False  # Whether a photo's copies count as one, and rare classes are shown more.
    lesions: bool = False  # Whether to learn the labelled lesions instead of whole photos.
    projected: bool = False  # Whether the discriminator sees pretrained features instead of pixels.
    free_layout: bool = False  # Whether the first 4×4 map comes from w, and images are turned at random.
    simultaneous: bool = False  # Whether both networks learn from one batch of fakes, instead of in turns.
    gradual_classes: bool = False  # Whether to start unconditional (after Shahbazi and others, 2022).
    judge: str = "dinov2"  # The features by which the best snapshot is chosen.
    truncations: tuple[float, ...] = (0.25, 0.5, 0.75, 1.0)

    def channels(self, resolution: int) -> int:
        return max(min(self.channel_base // resolution, self.channel_max), 8)

    @property
    def resolutions(self) -> list[int]:
        return [2**power for power in range(2, self.size.bit_length())]

    @property
    def r1_gamma(self) -> float:
        return self.r1_scale * self.size**2 / self.batch


@dataclass(frozen=True)
class Engine:
    """How a run is computed, which may change when it resumes. None leaves the choice to the hardware."""

    precision: str | None = None
    micro_batch: int | None = None  # Images that go through at once.
    compiled: bool | None = None


@dataclass(frozen=True)
class Filter:
    """Which samples are drawn and kept."""

    threshold: float | None = None  # The Laplacian variance to pass. None: limits per class from the real pictures.
    keep_copies: bool = False
    truncations: tuple[float, ...] = ()  # ψ, in turn. Empty: the preset's.
    top_up: bool = True  # Otherwise a count is of the images before the filter, as in Haruna 2023.

    def or_preset(self, settings: Settings) -> "Filter":
        return replace(self, truncations=self.truncations or settings.truncations)


# A CPU affords only a few thousand steps. Narrow networks then do better with a higher rate and a stronger R1.
_PLAIN = Settings(
    size=64, channel_base=1024, channel_max=64, latent=128, batch=16, kimg=100, learning_rate=0.008, r1_scale=0.005,
    ada_kimg=100, orientations=8, distinct=True,
)  # fmt: skip
_PROJECTED = replace(
    _PLAIN, latent=32, discriminator_rate=2.0, style_mixing=0.0, r1_every=0, path_length_every=0, projected=True,
    free_layout=True, simultaneous=True, gradual_classes=True, truncations=(1.0,),
)  # fmt: skip
PRESETS = {
    "cpu": _PROJECTED,
    "gpu": replace(
        _PROJECTED, size=256, channel_base=16384, channel_max=512, latent=64, batch=32, kimg=300, learning_rate=0.003
    ),
    "lesions": replace(_PROJECTED, lesions=True),
    "plain": replace(_PLAIN, judge="random"),
    "paper": Settings(),
    "demo": replace(
        _PLAIN, size=32, channel_base=512, channel_max=48, latent=64, kimg=30, learning_rate=0.012, r1_scale=0.02,
        judge="random",
    ),
}  # fmt: skip


def choose(preset: str, size: int | None = None) -> Settings:
    return resized(PRESETS[preset], size)


def resized(settings: Settings, size: int | None) -> Settings:
    """A larger image keeps the width of the last layer."""
    size = size or settings.size
    if size & (size - 1) or not 8 <= size <= 1024:
        raise UserError(f"--size must be a power of two from 8 to 1024, not {size}")
    return replace(settings, size=size, channel_base=settings.channel_base * max(size // settings.size, 1))
