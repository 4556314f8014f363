"""One step of a GAN: its phases over all parts of the batch, the optimisers, the moving average and p."""

import functools
from typing import Any

import torch
from torch import Tensor

from gan_torch import devices, fast
from gan_torch.networks.discriminator import GROUP
from gan_torch.networks.layers import ClassEmbedding
from gan_torch.settings import Engine, Settings
from gan_torch.training import phases, ranks
from gan_torch.training.phases import DISCRIMINATOR, FIGURES, GENERATOR, LEARNERS, Gan
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import bar

CPU_PIXELS = 4 * 256**2  # At once.
GPU_BYTES_PER_PIXEL = 2800  # For each byte of a number: an estimate for the paper's network, with room to spare.
ADA_EVERY = 4
EMA_RAMP = 0.05  # Early on, the average's half-life is this share of the images seen.
FIRST_LOSS_SCALE = 2.0**10


def _adam(weights: list[Tensor], rate: float, lazy_every: int) -> torch.optim.Adam:
    """A lazy regulariser's extra steps share this optimiser, so the rate and betas shrink to match."""
    k = lazy_every / (lazy_every + 1) if lazy_every else 1
    return torch.optim.Adam(weights, rate * k, (0.0, 0.99**k), fused=True)


def part_size(settings: Settings, wanted: int | None, device: torch.device, precision: torch.dtype) -> int:
    """The most images that go through at once: whole groups, and an equal part of this process's share."""
    share, rest = divmod(settings.batch, ranks.count())
    if rest or share % GROUP:
        raise UserError(f"a batch of {settings.batch} cannot go to {ranks.count()} processes in groups of {GROUP}")
    pixels = CPU_PIXELS
    if device.type == "cuda":
        pixels = torch.cuda.mem_get_info()[0] // (GPU_BYTES_PER_PIXEL * precision.itemsize)
    most = max(wanted or pixels // settings.size**2, GROUP)
    return max(size for size in range(GROUP, share + 1, GROUP) if share % size == 0 and size <= most)


class Trainer:
    def __init__(self, settings: Settings, classes: int, seed: int = 0, engine: Engine = Engine()) -> None:
        self.settings, self.seed, self.device = settings, seed, devices.best_device()
        self.precision = devices.precision(self.device, engine.precision)
        self.part = part_size(settings, engine.part, self.device, self.precision)
        self.compiled = fast.available(self.device) if engine.compiled is None else engine.compiled
        torch.backends.cudnn.benchmark = True
        devices.seed_torch(seed)
        self.gan, self.schedule = Gan(settings, classes, self.precision).to(self.device), phases.schedule(settings)
        self.optimizers = {
            GENERATOR: _adam(self.gan.weights(GENERATOR), settings.learning_rate, settings.path_length_every),
            DISCRIMINATOR: _adam(
                self.gan.weights(DISCRIMINATOR), settings.learning_rate * settings.discriminator_rate, settings.r1_every
            ),
        }
        # Small gradients vanish in float16. Each phase finds its own scale, since their sizes differ widely.
        self.scalers = {
            phase: torch.GradScaler(self.device.type, FIRST_LOSS_SCALE, enabled=self.precision == torch.float16)
            for phase in self.schedule
        }
        self.functions: dict[str, fast.Function] = {}
        self.totals: dict[tuple[str, ...], tuple[Tensor, list[Tensor]]] = {}

    def state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The weights, and the state of the optimisers and loss scales."""
        parts = self.optimizers | self.scalers
        return self.gan.state_dict(), {name: part.state_dict() for name, part in parts.items()}

    def restore(self, weights: dict[str, Any], optimizers: dict[str, Any]) -> None:
        self.gan.load_state_dict(weights)
        for name, part in (self.optimizers | self.scalers).items():
            if optimizers.get(name):  # A run in another precision has no loss scales.
                part.load_state_dict(optimizers[name])

    def condition(self, strength: float) -> None:
        for module in self.gan.modules():
            if isinstance(module, ClassEmbedding):
                module.strength.fill_(strength)

    def _prepare(self, *examples: Tensor) -> None:
        compiler = fast.Compiler()
        for phase in bar("Compiling", self.schedule, disable=not self.compiled):
            eager = functools.partial(self.gan, phase)
            self.functions[phase] = compiler(self.gan, [phase], examples) if self.compiled else eager
        for learners in {LEARNERS[phase] for phase in self.schedule}:
            weights = [weight for network in learners for weight in self.gan.weights(network)]
            total = torch.zeros(len(FIGURES) + sum(map(Tensor.numel, weights)), device=self.device)
            pieces = total[len(FIGURES) :].split([weight.numel() for weight in weights])
            gradients = [piece.as_strided(w.shape, w.stride()) for piece, w in zip(pieces, weights, strict=True)]
            self.totals[learners] = total, gradients

    def step(self, index: int, pixels: Tensor, labels: Tensor) -> Tensor:
        """Learn from a whole batch of uint8 [N, size, size, 3], and return the `FIGURES` without waiting for a GPU."""
        if self.device.type == "cuda":
            pixels, labels = (tensor.pin_memory().to(self.device, non_blocking=True) for tensor in (pixels, labels))
        parts = list(zip(pixels.split(self.part), labels.split(self.part), strict=True))
        figures = torch.zeros(len(FIGURES), device=self.device)
        with devices.tf32(self.precision != torch.float32):
            if not self.functions:
                self._prepare(*parts[0], torch.ones([], device=self.device))
            for number, (phase, every) in enumerate(self.schedule.items()):
                if index % every == 0:
                    figures += self._learn(phase, parts, (index, number))
        self._follow(index, dict(zip(FIGURES, figures, strict=True)))
        return figures

    def _learn(self, phase: str, parts: list[tuple[Tensor, Tensor]], turn: tuple[int, int]) -> Tensor:
        """A part's random numbers follow from its place in the batch, whichever process takes it."""
        (total, gradients), scaler = self.totals[LEARNERS[phase]], self.scalers[phase]
        scale, mine = scaler.scale(total.new_ones([])) / len(parts), len(parts) // ranks.count()
        total.zero_()
        for place in range(ranks.rank() * mine, (ranks.rank() + 1) * mine):
            devices.seed_torch(self.seed, 1, *turn, place)
            total += self.functions[phase](*parts[place], scale)
        total[: len(FIGURES)] /= len(parts)  # Before the sum, since cards with less memory take more parts.
        ranks.add_up(total)
        weights = (weight for network in LEARNERS[phase] for weight in self.gan.weights(network))
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        for network in LEARNERS[phase]:
            scaler.step(self.optimizers[network])
        scaler.update()
        return total[: len(FIGURES)]

    @torch.no_grad()
    def _follow(self, index: int, figures: dict[str, Tensor]) -> None:
        """Update the moving averages of the generator and of the path length, and p."""
        gan, settings = self.gan, self.settings
        half_life = min(10_000 * settings.batch / 32, EMA_RAMP * (index + 1) * settings.batch)
        torch._foreach_lerp_(gan.weights("average"), gan.weights(GENERATOR), 1 - 0.5 ** (settings.batch / half_life))
        length = figures["path_length"]  # Zero on other steps, and not finite after an overflow.
        gan.mean_path_length.copy_(length.where((length > 0) & length.isfinite(), gan.mean_path_length))
        gan.real_signs += figures["real_signs"].nan_to_num()
        if (index + 1) % ADA_EVERY == 0:
            change = ADA_EVERY * settings.batch / (1000 * settings.ada_kimg)
            gan.augment.steer(gan.real_signs / ADA_EVERY, settings.ada_target, change, settings.ada_max)
            gan.real_signs.zero_()
