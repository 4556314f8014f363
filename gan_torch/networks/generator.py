"""StyleGAN2's class-conditional skip generator. Images are [N, 3, size, size], about -1 to 1."""

import itertools

import torch
from torch import Tensor, nn

from gan_torch.networks import ops
from gan_torch.networks.layers import ClassEmbedding, Dense, StyledConv, ToRgb, normalise
from gan_torch.settings import Settings


class Mapping(nn.Module):
    """z and a class index to w."""

    def __init__(self, settings: Settings, classes: int) -> None:
        super().__init__()
        self.latent = settings.latent
        self.embed = ClassEmbedding(classes, settings.latent, settings)
        widths = [2 * settings.latent] + [settings.latent] * settings.mapping_layers
        self.layers = nn.Sequential(*(Dense(a, b, active=True, rate=0.01) for a, b in itertools.pairwise(widths)))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        return self.layers(torch.cat([normalise(z), self.embed(labels)], 1))

    def draw(self, labels: Tensor) -> Tensor:
        return self(torch.randn(len(labels), self.latent, dtype=self.embed.weight.dtype, device=labels.device), labels)


class Synthesis(nn.Module):
    """Styles [N, `style_count`, latent] to images. Each RGB layer shares its style with the next convolution."""

    def __init__(self, settings: Settings, precision: torch.dtype | None = None) -> None:
        super().__init__()
        self.precision = precision
        depths = [settings.channels(resolution) for resolution in settings.resolutions]
        latent = settings.latent
        self.constant = None if settings.free_layout else nn.Parameter(torch.randn(1, depths[0], 4, 4))
        self.layout = Dense(latent, 16 * depths[0]) if settings.free_layout else None
        self.ups = nn.ModuleList(StyledConv(a, b, latent, up=True) for a, b in itertools.pairwise(depths))
        self.convs = nn.ModuleList(StyledConv(depth, depth, latent) for depth in depths)
        self.to_rgbs = nn.ModuleList(ToRgb(depth, latent) for depth in depths)
        self.style_count = 2 * len(depths)

    def forward(self, styles: Tensor) -> Tensor:
        w = styles.unbind(1)
        if self.constant is None:
            x = self.layout(w[0]).unflatten(1, (-1, 4, 4))  # type: ignore[misc]
        else:
            x = self.constant.expand(len(styles), -1, -1, -1)
        x = self.convs[0](x.to(self.precision or styles.dtype).contiguous(memory_format=ops.CHANNELS_LAST), w[0])
        image = self.to_rgbs[0](x, w[1])
        for level, up in enumerate(self.ups, 1):
            x = self.convs[level](up(x, w[2 * level - 1]), w[2 * level])
            image = ops.upsample(image) + self.to_rgbs[level](x, w[2 * level + 1])
        return image


class Generator(nn.Module):
    def __init__(self, settings: Settings, classes: int, precision: torch.dtype | None = None) -> None:
        super().__init__()
        self.size = settings.size
        self.turns = settings.free_layout and settings.orientations == 8
        self.mapping = Mapping(settings, classes)
        self.synthesis = Synthesis(settings, precision)

    @property
    def device(self) -> torch.device:
        return self.mapping.embed.weight.device

    def styles(self, labels: Tensor, mixing: float) -> Tensor:
        """With probability `mixing`, an image's layers from a random one on take a second w."""
        first, second = self.mapping.draw(labels.repeat(2))[:, None].chunk(2)
        count = self.synthesis.style_count
        shape = (len(labels), 1, 1)
        crossover = torch.randint(1, count, shape, device=labels.device)
        crossover = torch.where(torch.rand(shape, device=labels.device) < mixing, crossover, count)
        return torch.where(torch.arange(count, device=labels.device)[:, None] < crossover, first, second)

    def turned(self, images: Tensor, group: int = 1) -> Tensor:
        """Where photos come in all orientations, so can these, and the network need learn each layout only once.

        A `group` turns as one, so that the discriminator does not take turning for variety.
        """
        if not self.turns:
            return images
        draws = (torch.rand(3, len(images) // group, 1, device=images.device) < 0.5).expand(-1, -1, group)
        mirror, flip, transpose = draws.reshape(3, -1, 1, 1, 1)
        images = torch.where(mirror, images.flip(3), images)
        images = torch.where(flip, images.flip(2), images)
        return torch.where(transpose, images.mT, images)

    @torch.no_grad()
    def class_mean(self, label: int) -> Tensor:
        return self.mapping.draw(torch.full([4096], label, device=self.device)).mean(0)

    @torch.no_grad()
    def forward(self, labels: Tensor, truncations: Tensor, mean: Tensor) -> Tensor:
        """uint8 [N, size, size, 3], each pulled by its ψ toward the `mean` w."""
        w = mean.lerp(self.mapping.draw(labels), truncations[:, None])
        images = self.turned(self.synthesis(w[:, None].expand(-1, self.synthesis.style_count, -1)))
        return (images * 127.5 + 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1).contiguous()
