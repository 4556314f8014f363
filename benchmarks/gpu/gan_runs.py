"""The GAN at its full size: how fast it trains and generates, and what it learns."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu import harness, kit
from benchmarks.gpu.harness import Result, Setup
from gan_torch import checkpoint, devices
from gan_torch.networks.generator import Generator
from gan_torch.photos import Batches, RealPhotos
from gan_torch.sampling import export, streams
from gan_torch.settings import PRESETS, Filter, Settings
from gan_torch.training import job
from gan_torch.training.trainer import Trainer
from riceleaf_tools.data import demo_leaves
from riceleaf_tools.util.progress import cores

CLASSES = list("abcd")
CYCLE = 16  # Steps in which both lazy regularisers have their share.


def _settings(preset: str, setup: Setup) -> Settings:
    if setup.tiny:
        return replace(PRESETS[preset], size=8, channel_base=64, channel_max=8, latent=8, batch=4, judge="random")
    return PRESETS[preset]


def _noise(size: int) -> RealPhotos:
    pixels = np.random.default_rng(0).integers(256, size=(200, size, size, 3), dtype=np.uint8)
    return RealPhotos(pixels, np.arange(200) % len(CLASSES), np.arange(200), CLASSES, [])


def machine(setup: Setup) -> Result:
    name = devices.describe(devices.best_device())
    return {"device": name, "torch": torch.__version__, "cores": cores(), "rehearsal": setup.tiny}


def training_speed(preset: str, setup: Setup) -> Result:
    """The whole loop: drawing batches, every phase, the optimisers and the moving average."""
    settings = _settings(preset, setup)
    trainer = Trainer(settings, len(CLASSES))
    batches = Batches(_noise(settings.size), settings, 0)
    figures = []

    def train(count: int) -> None:
        for step in range(count):
            latest = trainer.step(step, *batches[step])
        figures.append(latest.cpu())

    first_step = harness.seconds(train, 1)
    count = 1 if setup.tiny else 5 * CYCLE
    took = harness.measure(train, count)
    result = {
        "seconds_per_kimg": took / (count * settings.batch / 1000),
        "first_step_seconds": first_step,
        "precision": devices.name_of(trainer.precision),
        "micro_batch": trainer.micro_batch,
        "losses are finite": harness.check(float((~torch.stack(figures).isfinite()).sum()), 0),
    }
    if trainer.device.type == "cuda":
        result["gigabytes"] = torch.cuda.memory_reserved() / 1e9
    return result


def generation_speed(setup: Setup) -> Result:
    """Images a second as far as the CPU's memory, by the compiled generator of the `paper` preset."""
    settings = _settings("paper", setup)
    device = devices.best_device()
    generator = Generator(settings, len(CLASSES), devices.precision(device)).requires_grad_(False).to(device)
    sampler = streams.Sampler(generator, streams.WORTH_COMPILING)
    batches = sampler.batches(0, [1.0], 0)

    def draw(count: int) -> None:
        for _ in itertools.islice(batches, count):
            pass

    draw(1)
    count = 1 if setup.tiny else 64
    return {"images_per_second": count * sampler.batch / harness.measure(draw, count)}


def export_speed(setup: Setup) -> Result:
    """`gan generate` from loading to the last PNG, on too few images to compile for."""
    settings = _settings("paper", setup)
    state = Trainer(settings, len(CLASSES)).state()
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        checkpoint.save(run, checkpoint.Stored(checkpoint.Header(settings, CLASSES, "", 0), *state))
        checkpoint.save_photos(run, _noise(settings.size))

        def write(count: int) -> None:
            export.generate(run, run / str(count), count, Filter(threshold=0, top_up=False))

        count = 8 if setup.tiny else 1000
        return {"images_per_second": count / harness.measure(write, count)}


def training(setup: Setup) -> Result:
    """The `gpu` preset on the kit's photos, or else on drawn leaves. Its sheets are in `gan/` and `generated/`."""
    folder = (setup.kit or setup.out) / kit.PHOTOS
    if not setup.kit:
        demo_leaves.write(folder, 4 if setup.tiny else 70)
    run = setup.out / "gan"
    header = job.train(kit.training_photos(folder), run, _settings("gpu", setup), minutes=setup.minutes)
    yields = export.generate(run, setup.out / "generated", 6 if setup.tiny else 180, Filter(top_up=False))
    passed = {got.name: {"tried": got.tried, "kept": got.kept, "near_copies": got.copies} for got in yields}
    return {"kimg": header.kimg, "seconds": header.seconds, "best": header.best, "filter": passed}
