"""One step of a GAN: its phases over all micro-batches, the optimisers, the moving average and p."""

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
EMA_RAMP = 0.05  # Early on, the average's half-life is this fraction of the images seen.
FIRST_LOSS_SCALE = 2.0**10


def _adam(weights: list[Tensor], rate: float, lazy_every: int) -> torch.optim.Adam:
    """A lazy regulariser's extra steps share this optimiser, so the rate and betas shrink to match."""
    k = lazy_every / (lazy_every + 1) if lazy_every else 1
    return torch.optim.Adam(weights, rate * k, (0.0, 0.99**k), fused=True)


def micro_batch_size(settings: Settings, wanted: int | None, device: torch.device, precision: torch.dtype) -> int:
    """The most images that go through at once: whole groups, which divide this process's images evenly."""
    per_process, rest = divmod(settings.batch, ranks.count())
    if rest or per_process % GROUP:
        raise UserError(f"a batch of {settings.batch} cannot go to {ranks.count()} processes in groups of {GROUP}")
    pixels = CPU_PIXELS
    if device.type == "cuda":
        pixels = torch.cuda.mem_get_info()[0] // (GPU_BYTES_PER_PIXEL * precision.itemsize)
    most = max(wanted or pixels // settings.size**2, GROUP)
    return max(size for size in range(GROUP, per_process + 1, GROUP) if per_process % size == 0 and size <= most)


class Trainer:
    def __init__(self, settings: Settings, classes: int, seed: int = 0, engine: Engine = Engine()) -> None:
        self.settings = settings
        self.seed = seed
        self.device = devices.best_device()
        self.precision = devices.precision(self.device, engine.precision)
        self.micro_batch = micro_batch_size(settings, engine.micro_batch, self.device, self.precision)
        self.compiled = fast.available(self.device) if engine.compiled is None else engine.compiled
        torch.backends.cudnn.benchmark = True
        devices.seed_torch(seed)
        self.gan = Gan(settings, classes, self.precision).to(self.device)
        self.schedule = phases.schedule(settings)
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
        stateful = self.optimizers | self.scalers
        return self.gan.state_dict(), {name: one.state_dict() for name, one in stateful.items()}

    def restore(self, weights: dict[str, Any], optimizers: dict[str, Any]) -> None:
        self.gan.load_state_dict(weights)
        for name, one in (self.optimizers | self.scalers).items():
            if optimizers.get(name):  # A run in another precision has no loss scales.
                one.load_state_dict(optimizers[name])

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
        micro_batches = list(zip(pixels.split(self.micro_batch), labels.split(self.micro_batch), strict=True))
        figures = torch.zeros(len(FIGURES), device=self.device)
        with devices.tf32(self.precision != torch.float32):
            if not self.functions:
                self._prepare(*micro_batches[0], torch.ones([], device=self.device))
            for number, (phase, every) in enumerate(self.schedule.items()):
                if index % every == 0:
                    figures += self._learn(phase, micro_batches, (index, number))
        self._update_averages(index, dict(zip(FIGURES, figures, strict=True)))
        return figures

    def _learn(self, phase: str, micro_batches: list[tuple[Tensor, Tensor]], turn: tuple[int, int]) -> Tensor:
        """A micro-batch's random numbers follow from its place in the batch, whichever process takes it."""
        total, gradients = self.totals[LEARNERS[phase]]
        scaler = self.scalers[phase]
        scale = scaler.scale(total.new_ones([])) / len(micro_batches)
        per_process = len(micro_batches) // ranks.count()
        total.zero_()
        for place in range(ranks.rank() * per_process, (ranks.rank() + 1) * per_process):
            devices.seed_torch(self.seed, 1, *turn, place)
            total += self.functions[phase](*micro_batches[place], scale)
        total[: len(FIGURES)] /= len(micro_batches)  # Before the sum, since cards with less memory take more.
        ranks.add_up(total)
        weights = (weight for network in LEARNERS[phase] for weight in self.gan.weights(network))
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        for network in LEARNERS[phase]:
            scaler.step(self.optimizers[network])
        scaler.update()
        return total[: len(FIGURES)]

    @torch.no_grad()
    def _update_averages(self, index: int, figures: dict[str, Tensor]) -> None:
        """Update the moving averages of the generator and of the path length, and p."""
        gan = self.gan
        settings = self.settings
        half_life = min(10_000 * settings.batch / 32, EMA_RAMP * (index + 1) * settings.batch)
        torch._foreach_lerp_(gan.weights("average"), gan.weights(GENERATOR), 1 - 0.5 ** (settings.batch / half_life))
        length = figures["path_length"]  # Zero on other steps, and not finite after an overflow.
        gan.mean_path_length.copy_(length.where((length > 0) & length.isfinite(), gan.mean_path_length))
        gan.real_signs += figures["real_signs"].nan_to_num()
        if (index + 1) % ADA_EVERY == 0:
            change = ADA_EVERY * settings.batch / (1000 * settings.ada_kimg)
            gan.augment.steer(gan.real_signs / ADA_EVERY, settings.ada_target, change, settings.ada_max)
            gan.real_signs.zero_()
