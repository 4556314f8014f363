"""The GAN's hyperparameters and presets. This module imports no PyTorch."""

from dataclasses import dataclass, replace

from tools.errors import UserError

TRUNCATIONS = (0.25, 0.5, 0.75, 1.0)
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
    style_mixing: float = 0.9
    r1_every: int = 16
    r1_scale: float = 0.0002
    path_length_every: int = 4
    path_length_weight: float = 2.0
    ada_target: float = 0.6
    ada_kimg: float = 500  # How long p takes to go from 0 to 1.
    ada_max: float = 0.85  # Past this, augmentations leak into the samples.
    orientations: int = 1  # 8 shows each photo in every flip and quarter turn.

    def channels(self, resolution: int) -> int:
        return max(min(self.channel_base // resolution, self.channel_max), 8)

    @property
    def resolutions(self) -> list[int]:
        return [2**power for power in range(2, self.size.bit_length())]

    @property
    def r1_gamma(self) -> float:
        return self.r1_scale * self.size**2 / self.batch


# A CPU affords only a few thousand steps. Narrow networks then do better with a higher rate and a stronger R1.
_SHORT = Settings(batch=16, ada_kimg=100, orientations=8)
PRESETS = {
    "paper": Settings(),
    "gpu": Settings(kimg=500, ada_kimg=100, orientations=8),
    "cpu": replace(
        _SHORT, size=64, channel_base=1024, channel_max=64, latent=128, kimg=100, learning_rate=0.008, r1_scale=0.005
    ),
    "demo": replace(
        _SHORT, size=32, channel_base=512, channel_max=48, latent=64, kimg=30, learning_rate=0.012, r1_scale=0.02
    ),
}


def choose(preset: str, size: int | None = None) -> Settings:
    if size and (size & (size - 1) or not 8 <= size <= 1024):
        raise UserError(f"--size must be a power of two from 8 to 1024, not {size}")
    chosen = PRESETS[preset]
    size = size or chosen.size
    # A larger image keeps the width of the preset's last layer.
    return replace(chosen, size=size, channel_base=chosen.channel_base * max(size // chosen.size, 1))
