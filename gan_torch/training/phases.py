"""A GAN's networks, and each phase of its step as a function from a batch to gradients, with no side effect."""

import copy

import torch
from torch import Tensor, nn

from gan_torch.networks.ada import Augment
from gan_torch.networks.discriminator import GROUP, Discriminator
from gan_torch.networks.generator import Generator
from gan_torch.networks.projected import ProjectedDiscriminator
from gan_torch.settings import Settings
from gan_torch.training import losses

GENERATOR = "generator"
DISCRIMINATOR = "discriminator"
NETWORKS = GENERATOR, DISCRIMINATOR
FIGURES = ("generator_loss", "discriminator_loss", "real_signs", "path_length")
LEARNERS = {  # The networks that each phase trains.
    "g_main": (GENERATOR,),
    "g_path_length": (GENERATOR,),
    "d_main": (DISCRIMINATOR,),
    "d_r1": (DISCRIMINATOR,),
    "joint_main": NETWORKS,
}
Outcome = tuple[list[Tensor], dict[str, Tensor]]  # A loss for each learner, and some of the `FIGURES`.


def schedule(settings: Settings) -> dict[str, int]:
    """A step's phases in order, each with the steps between its turns."""
    every = {
        "joint_main": settings.simultaneous,
        "g_main": not settings.simultaneous,
        "g_path_length": settings.path_length_every,
        "d_main": not settings.simultaneous,
        "d_r1": settings.r1_every,
    }
    return {phase: int(steps) for phase, steps in every.items() if steps}


class Gan(nn.Module):
    mean_path_length: Tensor
    real_signs: Tensor

    def __init__(self, settings: Settings, classes: int, precision: torch.dtype | None = None) -> None:
        super().__init__()
        kind = ProjectedDiscriminator if settings.projected else Discriminator
        self.settings = settings
        self.generator = Generator(settings, classes, precision)
        self.discriminator = kind(settings, classes, precision)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self.augment = Augment(settings.size)
        self.register_buffer("mean_path_length", torch.zeros([]))
        self.register_buffer("real_signs", torch.zeros([]))

    def weights(self, network: str) -> list[Tensor]:
        return list(self.get_submodule(network).parameters())

    def forward(self, phase: str, pixels: Tensor, labels: Tensor, scale: Tensor) -> Tensor:
        """One vector: the `FIGURES`, then the gradients of `scale` times the losses, each laid out like its weight."""
        for network in NETWORKS:
            self.get_submodule(network).requires_grad_(network in LEARNERS[phase])
        real = pixels.permute(0, 3, 1, 2).to(self.real_signs.dtype) / 127.5 - 1
        phase_losses, figures = getattr(self, phase)(real, labels)
        pieces = [figures.get(name, torch.zeros_like(scale)).detach().reshape(1) for name in FIGURES]
        for network, loss in zip(LEARNERS[phase], phase_losses, strict=True):
            weights = self.weights(network)
            gradients = torch.autograd.grad(
                loss * scale, weights, retain_graph=loss is not phase_losses[-1], materialize_grads=True
            )
            for weight, gradient in zip(weights, gradients, strict=True):
                pieces.append(gradient.permute(sorted(range(weight.ndim), key=weight.stride, reverse=True)).flatten())
        return torch.cat(pieces)

    def critic(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.discriminator(self.augment(images), labels)

    def _fake(self, labels: Tensor) -> Tensor:
        images = self.generator.synthesis(self.generator.styles(labels, self.settings.style_mixing))
        return self.generator.turned(images, GROUP)

    def g_main(self, real: Tensor, labels: Tensor) -> Outcome:
        loss = losses.generator_loss(self.critic(self._fake(labels), labels))
        return [loss], {"generator_loss": loss}

    def g_path_length(self, real: Tensor, labels: Tensor) -> Outcome:
        styles = self.generator.styles(labels[: len(labels) // 2], self.settings.style_mixing)
        lengths = losses.path_lengths(self.generator.synthesis, styles)
        target = self.mean_path_length.lerp(lengths.detach().mean(), losses.PATH_LENGTH_DECAY)
        weight = self.settings.path_length_weight * self.settings.path_length_every
        return [weight * (lengths - target).square().mean()], {"path_length": target}

    def d_main(self, real: Tensor, labels: Tensor) -> Outcome:
        with torch.no_grad():
            fake = self._fake(labels)
        return self._discriminator_outcome(*self.critic(torch.cat([fake, real]), labels.repeat(2)).chunk(2))

    def d_r1(self, real: Tensor, labels: Tensor) -> Outcome:
        return [self.settings.r1_gamma * self.settings.r1_every * losses.r1_penalty(self.critic, real, labels)], {}

    def joint_main(self, real: Tensor, labels: Tensor) -> Outcome:
        """Both networks learn from one batch of fakes, which saves a forward pass through each."""
        on_fake = self.critic(self._fake(labels), labels)
        generator_loss = losses.generator_loss(on_fake)
        [discriminator_loss], figures = self._discriminator_outcome(on_fake, self.critic(real, labels))
        return [generator_loss, discriminator_loss], {"generator_loss": generator_loss, **figures}

    @staticmethod
    def _discriminator_outcome(on_fake: Tensor, on_real: Tensor) -> Outcome:
        loss = losses.discriminator_loss(on_fake, on_real)
        return [loss], {"discriminator_loss": loss, "real_signs": on_real.sign().mean()}
