"""Everything that learns in a GAN, and one step of it."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from gan_torch import losses
from gan_torch.ada import Augment
from gan_torch.discriminator import GROUP, Discriminator
from gan_torch.generator import Generator
from gan_torch.settings import Settings

Phase = Callable[[Tensor, Tensor], Tensor]  # Real images and their labels to a loss.
PIXELS_AT_ONCE = {"cpu": 4 * 256**2, "cuda": 16 * 256**2}
ADA_EVERY = 4
PATH_LENGTH_DECAY = 0.01
EMA_RAMP = 0.05  # Early on, the average's half-life is this share of the images seen.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seed_torch(*parts: int) -> None:
    """All randomness follows from the seed and the step, so a resumed run repeats an unbroken one."""
    torch.manual_seed(int(np.random.SeedSequence(parts).generate_state(1)[0]))


def _adam(network: nn.Module, rate: float, lazy_every: int) -> torch.optim.Adam:
    """The lazy regulariser's extra steps share this optimiser, so the rate and betas shrink to match."""
    k = lazy_every / (lazy_every + 1)
    return torch.optim.Adam(network.parameters(), rate * k, (0.0, 0.99**k))


class Trainer(nn.Module):
    mean_path_length: Tensor
    real_signs: Tensor

    def __init__(self, settings: Settings, classes: int, device: torch.device) -> None:
        super().__init__()
        self.settings, self.part = settings, max(PIXELS_AT_ONCE[device.type] // settings.size**2, GROUP)
        self.generator, self.discriminator = Generator(settings, classes), Discriminator(settings, classes)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self.augment = Augment(settings.size)
        self.register_buffer("mean_path_length", torch.zeros([]))
        self.register_buffer("real_signs", torch.zeros([]))
        self.to(device)
        self.optimizers = {
            "generator": _adam(self.generator, settings.learning_rate, settings.path_length_every),
            "discriminator": _adam(self.discriminator, settings.learning_rate, settings.r1_every),
        }

    def critic(self, images: Tensor, labels: Tensor) -> Tensor:
        return self.discriminator(self.augment(images), labels)

    def _learn(self, name: str, phase: Phase, real: Tensor, labels: Tensor) -> Tensor:
        """One optimiser step on a phase's loss. The batch goes through in parts that fit in memory."""
        parts, loss = list(zip(real.split(self.part), labels.split(self.part), strict=True)), real.new_zeros([])
        self.discriminator.requires_grad_(name == "discriminator")
        self.optimizers[name].zero_grad()
        for part in parts:
            share = phase(*part) / len(parts)
            share.backward(inputs=list(self.get_submodule(name).parameters()))
            loss += share.detach()
        self.optimizers[name].step()
        return loss

    def _fake(self, labels: Tensor) -> Tensor:
        return self.generator.synthesis(self.generator.styles(labels, self.settings.style_mixing))

    def _fool(self, real: Tensor, labels: Tensor) -> Tensor:
        return losses.generator_loss(self.critic, self._fake(labels), labels)

    def _even_paths(self, real: Tensor, labels: Tensor) -> Tensor:
        styles = self.generator.styles(labels[: len(labels) // 2], self.settings.style_mixing)
        lengths = losses.path_lengths(self.generator.synthesis, styles)
        self.mean_path_length.lerp_(lengths.detach().mean(), PATH_LENGTH_DECAY)
        weight = self.settings.path_length_weight * self.settings.path_length_every
        return weight * (lengths - self.mean_path_length).square().mean()

    def _tell_apart(self, real: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            fake = self._fake(labels)
        loss, signs = losses.discriminator_loss(self.critic, fake, real, labels)
        self.real_signs += signs * len(real) / self.settings.batch
        return loss

    def _flatten(self, real: Tensor, labels: Tensor) -> Tensor:
        return self.settings.r1_gamma * self.settings.r1_every * losses.r1_penalty(self.critic, real, labels)

    def step(self, index: int, real: Tensor, labels: Tensor) -> dict[str, Tensor]:
        report, signs_before = {}, self.real_signs.clone()
        report["generator_loss"] = self._learn("generator", self._fool, real, labels)
        if index % self.settings.path_length_every == 0:
            self._learn("generator", self._even_paths, real, labels)
        report["discriminator_loss"] = self._learn("discriminator", self._tell_apart, real, labels)
        if index % self.settings.r1_every == 0:
            self._learn("discriminator", self._flatten, real, labels)
        report["real_signs"] = self.real_signs - signs_before
        self._follow(index + 1)
        return report

    @torch.no_grad()
    def _follow(self, steps: int) -> None:
        """Update the moving average of the generator, and p."""
        settings = self.settings
        half_life = min(10_000 * settings.batch / 32, EMA_RAMP * steps * settings.batch)
        weight = 1 - 0.5 ** (settings.batch / half_life)
        torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), weight)
        if steps % ADA_EVERY == 0:
            change = ADA_EVERY * settings.batch / (1000 * settings.ada_kimg)
            self.augment.steer(self.real_signs / ADA_EVERY, settings.ada_target, change, settings.ada_max)
            self.real_signs.zero_()
