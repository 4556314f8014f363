"""The GAN computes on a GPU what it does on a CPU: eagerly in each precision, and compiled into CUDA graphs."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from benchmarks.gpu.harness import Result, Setup, check, relative_error
from gan_torch import checkpoint, devices, fast
from gan_torch.metrics import features
from gan_torch.settings import PRESETS, Engine, Settings
from gan_torch.training import phases
from gan_torch.training.phases import FIGURES, Gan
from gan_torch.training.trainer import Trainer
from riceleaf_tools.util.errors import UserError

STYLEGAN = Settings(size=16, channel_base=512, channel_max=32, latent=8, batch=8)
PROJECTED = replace(PRESETS["cpu"], size=16, batch=4)
# Of the gradient's relative error. Half precision moves values across the kinks of the activations.
LIMITS = {"float32": 0.01, "float16": 0.12, "bfloat16": 0.3}
# Otherwise the compiler draws other random numbers than the eager step, or the same ones in another order.
EAGER_RANDOMNESS = {"fallback_random": True, "reorder_for_locality": False, "reorder_for_peak_memory": False}
LOSS_SCALE = 1024.0
STEPS = 4


class CpuRandomness(TorchFunctionMode):
    """Draws on the CPU whatever the device, since a GPU draws other numbers from the same seed."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if func in (torch.rand, torch.randn, torch.randint) and "device" in options:
            device = options.pop("device")
            return func(*args, **options).to(device)
        return func(*args, **options)


@contextmanager
def _without_gpu() -> Iterator[None]:
    with mock.patch("torch.cuda.is_available", return_value=False):
        yield


def _batch(settings: Settings) -> tuple[Tensor, Tensor]:
    shape = settings.batch, settings.size, settings.size, 3
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return torch.from_numpy(pixels), torch.arange(settings.batch) % 2


def _phase_inputs(settings: Settings) -> list[Tensor]:
    return [tensor.to(devices.best_device()) for tensor in (*_batch(settings), torch.tensor(LOSS_SCALE))]


def _gan(settings: Settings, precision: str = "float32") -> Gan:
    """With no weight at zero, and every augmentation in play."""
    torch.manual_seed(0)
    gan = Gan(settings, 2, getattr(torch, precision))
    for weight in gan.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    gan.augment.p.fill_(0.7)
    return gan.to(devices.best_device())


def _seeded(function: fast.Function, inputs: Sequence[Tensor], seed: int = 1) -> np.ndarray:
    torch.manual_seed(seed)
    return function(*inputs).detach().cpu().numpy().copy()


def _gradients(settings: Settings, phase: str, precision: str) -> np.ndarray:
    function = functools.partial(_gan(settings, precision), phase)
    with CpuRandomness(), devices.tf32(precision != "float32"):
        return _seeded(function, _phase_inputs(settings))[len(FIGURES) :]


def gradients(setup: Setup) -> Result:
    """Each phase's gradients in each precision, against float32 on the CPU."""
    result = {}
    for settings in (STYLEGAN, PROJECTED):
        for phase in phases.schedule(settings):
            with _without_gpu():
                expected = _gradients(settings, phase, "float32")
            for precision in ["float32"] if setup.tiny else LIMITS:
                error = relative_error(_gradients(settings, phase, precision), expected)
                result[f"{phase} in {precision}"] = check(error, LIMITS[precision])
    return result


def _losses(precision: str, resume: bool = False) -> np.ndarray:
    """The figures of a few whole steps, in micro-batches. To `resume`, each step starts from a stored state."""
    engine = Engine(precision, 4, False)
    trainer = Trainer(STYLEGAN, 2, engine=engine)
    rows = []
    for step in range(STEPS):
        if resume:
            state = checkpoint.on_cpu(trainer.state())
            trainer = Trainer(STYLEGAN, 2, seed=0, engine=engine)
            trainer.restore(*state)
        with CpuRandomness():
            rows.append(trainer.step(step, *_batch(STYLEGAN))[:2].cpu().numpy())
    return np.array(rows)


def steps(setup: Setup) -> Result:
    """The optimisers, loss scaling and resuming, by the losses that they lead to."""
    with _without_gpu():
        expected = _losses("float32")
    result = {"resumed": check(relative_error(_losses("float32", resume=True), expected), LIMITS["float32"])}
    for precision in [] if setup.tiny else LIMITS:
        result[precision] = check(relative_error(_losses(precision), expected), LIMITS[precision])
    return result


def metrics(setup: Setup) -> Result:
    """The features behind FID and KID, for those networks whose weights are there."""
    pictures = list(_batch(replace(STYLEGAN, size=64))[0].numpy())
    result: Result = {}
    for kind in ("random", "dinov2", "inception"):
        try:
            with _without_gpu():
                expected = features.KINDS[kind]()(pictures)
        except UserError:
            result[kind] = "not checked: no weights"
            continue
        result[kind] = check(relative_error(features.KINDS[kind]()(pictures), expected), 1e-4)
    return result


def _against_eager(settings: Settings, names: Sequence[str]) -> Result:
    """The phases share a pool of memory as in training, and run in another order than they were recorded in."""
    gan = _gan(settings)
    inputs = _phase_inputs(settings)
    compiler = fast.Compiler()
    result = {}
    with devices.tf32(False), torch._inductor.config.patch(EAGER_RANDOMNESS):
        functions = {phase: compiler(gan, [phase], inputs) for phase in names}
        for weight in gan.parameters():
            weight.data *= 0.9
        inputs[0] = 255 - inputs[0]
        for phase, function in reversed(functions.items()):
            expected = _seeded(functools.partial(gan, phase), inputs)[len(FIGURES) :]
            error = relative_error(_seeded(function, inputs)[len(FIGURES) :], expected)
            result[phase] = check(error, LIMITS["float32"]) | _form(function, compiler)
    return result


def _form(function: fast.Function, compiler: fast.Compiler) -> Result:
    """A fallback gives the right numbers too, but is not what was to be checked."""
    if isinstance(function, functools.partial) or not compiler.can_record:
        return {"passed": False, "cause": "it fell back to a slower form"}
    return {}


def compiled(network: str, setup: Setup) -> Result:
    """The phases that train StyleGAN2's generator or its discriminator, or the projected GAN's one phase."""
    if network == "projected":
        return _against_eager(PROJECTED, list(phases.schedule(PROJECTED)))
    names = [phase for phase in phases.schedule(STYLEGAN) if network in phases.LEARNERS[phase]]
    return _against_eager(STYLEGAN, names)


def _generator_inputs(gan: Gan) -> list[Tensor]:
    inputs = torch.arange(8) % 2, torch.linspace(0, 1, 8), torch.zeros(gan.settings.latent)
    return [tensor.to(devices.best_device()) for tensor in inputs]


def _images(precision: str) -> np.ndarray:
    gan = _gan(PROJECTED, precision)
    with CpuRandomness():
        return _seeded(gan.average, _generator_inputs(gan))


def generator(setup: Setup) -> Result:
    """The same pixels as on the CPU, and a CUDA graph that follows the seed instead of repeating its first draw."""
    with _without_gpu():
        expected = _images("float32")
    result = {precision: check(relative_error(_images(precision), expected), 0.03) for precision in LIMITS}
    gan = _gan(PROJECTED)
    inputs = _generator_inputs(gan)
    compiler = fast.Compiler()
    draw = compiler(gan.average, [], inputs)
    first, other, again = (_seeded(draw, inputs, seed) for seed in (1, 2, 1))
    result["a seed repeats its images"] = check(relative_error(again, first), 0) | _form(draw, compiler)
    result["another seed gives others"] = check(float((other == first).all((1, 2, 3)).mean()), 0)
    return result


def fallback(setup: Setup) -> Result:
    """After a recording that fails, because the function waits for the GPU, the results are still right."""

    def waiting(graph: fast.Function, **options: Any) -> fast.Function:
        return lambda *tensors: graph(*tensors) * int(tensors[-1].isfinite().all())

    gan = _gan(STYLEGAN)
    inputs = _generator_inputs(gan)
    expected = _seeded(gan.average, inputs)
    with mock.patch("torch.compile", waiting):
        draw = fast.Compiler()(gan.average, [], inputs)
    return {"failed recording": check(relative_error(_seeded(draw, inputs), expected), 0.01)}
