"""StyleGAN2's class-conditional skip generator. Images are [N, 3, size, size], about -1 to 1."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from gan_torch import ops
from gan_torch.layers import Dense, StyledConv, ToRgb, normalise
from gan_torch.settings import Settings


class Mapping(nn.Module):
    """z and a class index to w."""

    def __init__(self, settings: Settings, classes: int) -> None:
        super().__init__()
        self.classes, self.latent = classes, settings.latent
        self.embed = Dense(classes, settings.latent)
        widths = [2 * settings.latent] + [settings.latent] * settings.mapping_layers
        self.layers = nn.Sequential(*(Dense(a, b, active=True, rate=0.01) for a, b in itertools.pairwise(widths)))

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        embedded = self.embed(functional.one_hot(labels, self.classes).to(z.dtype))
        return self.layers(torch.cat([normalise(z), normalise(embedded)], 1))

    def draw(self, labels: Tensor) -> Tensor:
        return self(torch.randn(len(labels), self.latent, dtype=self.embed.weight.dtype, device=labels.device), labels)


class Synthesis(nn.Module):
    """Styles [N, `style_count`, latent] to images. Each RGB layer shares its style with the next convolution."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        depths, latent = [settings.channels(resolution) for resolution in settings.resolutions], settings.latent
        self.constant = nn.Parameter(torch.randn(1, depths[0], 4, 4))
        self.ups = nn.ModuleList(StyledConv(a, b, latent, up=True) for a, b in itertools.pairwise(depths))
        self.convs = nn.ModuleList(StyledConv(depth, depth, latent) for depth in depths)
        self.to_rgbs = nn.ModuleList(ToRgb(depth, latent) for depth in depths)
        self.style_count = 2 * len(depths)

    def forward(self, styles: Tensor) -> Tensor:
        w = styles.unbind(1)
        x = self.convs[0](
            self.constant.expand(len(styles), -1, -1, -1).contiguous(memory_format=ops.CHANNELS_LAST), w[0]
        )
        image = self.to_rgbs[0](x, w[1])
        for level, up in enumerate(self.ups, 1):
            x = self.convs[level](up(x, w[2 * level - 1]), w[2 * level])
            image = ops.upsample(image) + self.to_rgbs[level](x, w[2 * level + 1])
        return image


class Generator(nn.Module):
    def __init__(self, settings: Settings, classes: int) -> None:
        super().__init__()
        self.mapping, self.synthesis = Mapping(settings, classes), Synthesis(settings)

    def styles(self, labels: Tensor, mixing: float) -> Tensor:
        """With probability `mixing`, an image's layers from a random one on take a second w."""
        first, second = self.mapping.draw(labels.repeat(2))[:, None].chunk(2)
        count, shape = self.synthesis.style_count, (len(labels), 1, 1)
        crossover = torch.randint(1, count, shape, device=labels.device)
        crossover = torch.where(torch.rand(shape, device=labels.device) < mixing, crossover, count)
        return torch.where(torch.arange(count, device=labels.device)[:, None] < crossover, first, second)

    @torch.no_grad()
    def class_mean(self, label: int) -> Tensor:
        return self.mapping.draw(torch.full([4096], label, device=self.synthesis.constant.device)).mean(0)

    @torch.no_grad()
    def sample(self, label: int, truncations: Tensor, mean: Tensor) -> Tensor:
        """uint8 [N, size, size, 3], one image per ψ, each pulled toward its class's `mean` w."""
        w = self.mapping.draw(torch.full([len(truncations)], label, device=mean.device))
        w = mean.lerp(w, truncations.to(mean)[:, None])
        images = self.synthesis(w[:, None].expand(-1, self.synthesis.style_count, -1))
        return (images * 127.5 + 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1).contiguous()
